//! Ops with each sort of input and output, typed and by name.

use axten::prelude::*;
use axten::{Destination, ErrorKind, OutputMeta, Result, ensure, error};

fn vector<T: Element>(values: &[T]) -> Result<Tensor> {
    Tensor::from_slice(values, [values.len()])
}

fn by_name(op: &str, inputs: &[&dyn axten::Input], attrs: Attrs) -> Result<Vec<Tensor>> {
    Op::find(op)?.call(inputs, &attrs)?.into_iter().map(|output| output.downcast()).collect()
}

#[axten::op]
fn identity(size: usize, dtype: DType) -> Result<Meta> {
    Ok(Meta::new([size, size], dtype))
}

#[axten::kernel(op = identity, backend = "cpu", dtypes = [bool, i32])]
fn set_diagonal<T: Element>(size: usize, _dtype: DType, mut out: AccessorMut<T, 2>) {
    (0..size).for_each(|i| out[[i, i]] = 1.cast());
}

#[test]
fn no_inputs() -> Result<()> {
    assert_eq!(identity(2, DType::Bool)?.to_vec::<bool>()?, [true, false, false, true]);
    let attrs = Attrs::new().with("size", 2).with("dtype", "i32");
    assert_eq!(by_name("identity", &[], attrs)?, [vector(&[1, 0, 0, 1])?.reshape([2, 2])?]);
    assert_eq!(identity(2, DType::F32).unwrap_err().kind(), ErrorKind::Registry);
    Ok(())
}

#[axten::op]
fn add_all(terms: &[Meta]) -> Result<Meta> {
    terms.first().cloned().ok_or_else(|| error!(Argument, "expected one term or more, got none"))
}

#[axten::kernel(op = add_all, backend = "cpu", dtypes = [i32])]
fn accumulate(terms: Vec<Accessor<i32, 1>>, mut out: AccessorMut<i32, 1>) -> Result<()> {
    for term in terms {
        lockstep((term, out.reborrow()))?.for_each(|(term, out)| *out += term);
    }
    Ok(())
}

#[test]
fn a_list_of_inputs() -> Result<()> {
    let (a, b) = (vector(&[1, 2])?, vector(&[10, 20])?.flip([0])?);
    assert_eq!(add_all([&a, &b, &a])?, vector(&[22, 14])?);
    assert_eq!(by_name("add_all", &[&a, &b], Attrs::new())?, [vector(&[21, 12])?]);
    assert_eq!(by_name("add_all", &[], Attrs::new()).unwrap_err().kind(), ErrorKind::Argument);
    Ok(())
}

#[axten::op]
fn affine(x: &Meta, weight: &Meta, _bias: Option<&Meta>) -> Result<Meta> {
    let ([batch, width], [inputs, outputs]) = (x.dims()?, weight.dims()?);
    ensure!(width.admits(inputs), Shape, "cannot multiply {x} by {weight}");
    Ok(Meta::new([batch, outputs], x.dtype()))
}

#[axten::kernel(op = affine, backend = "cpu", dtypes = [i32])]
fn by_dot_products(
    x: Accessor<i32, 2>,
    weight: Accessor<i32, 2>,
    bias: Option<Accessor<i32, 1>>,
    out: AccessorMut<i32, 2>,
) -> Result<()> {
    for (x, out) in x.rows().zip(out.rows()) {
        for (j, (column, out)) in weight.axis_iter(1)?.zip(out).enumerate() {
            *out = lockstep((x, column))?.map(|(x, weight)| x * weight).sum::<i32>() + bias.map_or(0, |bias| bias[j]);
        }
    }
    Ok(())
}

#[test]
fn an_optional_input() -> Result<()> {
    let (x, bias) = (vector(&[1, 2, 3, 4])?.reshape([2, 2])?, vector(&[100, 200])?);
    let (plain, biased) = (affine(&x, &x, None)?, affine(&x, &x, &bias)?);
    assert_eq!((plain.to_vec()?, biased.to_vec()?), (vec![7, 10, 15, 22], vec![107, 210, 115, 222]));
    assert_eq!(by_name("affine", &[&x, &x], Attrs::new())?, [plain]);
    assert_eq!(by_name("affine", &[&x, &x, &bias], Attrs::new())?, [biased]);
    Ok(())
}

#[axten::op]
fn row_max(x: &Meta) -> Result<(Meta, Meta)> {
    let [rows, _] = x.dims()?;
    Ok((Meta::new([rows], x.dtype()), Meta::new([rows], DType::I64)))
}

#[axten::kernel(op = row_max, backend = "cpu", dtypes = [i32])]
fn scan(x: Accessor<i32, 2>, values: AccessorMut<i32, 1>, indices: AccessorMut<i64, 1>) -> Result<()> {
    for (row, (value, index)) in x.rows().zip(lockstep((values, indices))?) {
        (*value, *index) = row.iter().copied().zip(0..).max().ok_or_else(|| error!(Shape, "a row is empty"))?;
    }
    Ok(())
}

#[test]
fn two_outputs() -> Result<()> {
    let x = vector(&[1, 5, 9, 2])?.reshape([2, 2])?;
    let expected = (vector(&[5, 9])?, vector(&[1i64, 0])?);
    assert_eq!(row_max(&x)?, expected);
    assert_eq!(by_name("row_max", &[&x], Attrs::new())?, <[_; 2]>::from(expected.clone()));

    let (mut values, mut indices) = ([0; 2], [0i64; 2]);
    row_max_into(&x, (TensorMut::from_slice(&mut values, [2])?, TensorMut::from_slice(&mut indices, [2])?))?;
    assert_eq!((vector(&values)?, vector(&indices)?), expected);
    Ok(())
}

#[axten::op]
fn spell(_vocabulary: AnyMeta, _tokens: &Meta) -> Result<AnyMeta> {
    Ok(AnyMeta::new())
}

#[axten::kernel(op = spell, backend = "cpu", dtypes = [u8])]
fn append_words(vocabulary: &AnyTensor, tokens: Accessor<u8, 1>, text: &mut AnyTensor) -> Result<()> {
    let words = vocabulary.get::<Vec<&str>>()?;
    text.get_or_default::<String>()?.extend(tokens.iter().map(|&token| words[usize::from(token)]));
    Ok(())
}

#[test]
fn an_any_tensor_in_and_out() -> Result<()> {
    let (vocabulary, tokens) = (AnyTensor::holding(vec!["ten", "ax"]), vector(&[1u8, 0])?);
    let mut text = spell(&vocabulary, &tokens)?;
    spell_into(&vocabulary, &tokens, &mut text)?;
    assert_eq!(text.get::<String>()?, "axtenaxten");

    let (op, attrs) = (Op::find("spell")?, Attrs::new());
    let mut text = op.call(&[&vocabulary, &tokens], &attrs)?.remove(0).downcast::<AnyTensor>()?;
    op.call_into(&[&vocabulary, &tokens.narrow(0, 0, 1)?], &attrs, &mut [Destination::from(&mut text)])?;
    assert_eq!(text.get::<String>()?, "axtenax");
    assert!(matches!(op.infer(&[&vocabulary, &tokens.meta()], &attrs)?[..], [OutputMeta::Value { .. }]));

    let error = spell(&text, &tokens).unwrap_err();
    assert_eq!(error.to_string(), "spell: expected a `Vec<&str>`, but the any-tensor holds a `String`");
    assert_eq!(op.call(&[&tokens, &tokens], &attrs).unwrap_err().argument(), Some("vocabulary"));
    Ok(())
}

#[axten::op]
fn positives(x: &Meta) -> Result<Meta> {
    Ok(Meta::new([Extent::UNKNOWN], x.dtype()))
}

#[axten::kernel(op = positives, backend = "cpu", dtypes = [i32])]
fn filter(x: Accessor<i32, 1>, out: Output) -> Result<()> {
    out.set(vector(&x.iter().copied().filter(|&value| value > 0).collect::<Vec<_>>())?)
}

#[test]
fn a_size_that_depends_on_the_data() -> Result<()> {
    let (some, none) = (vector(&[3, -1, 4])?, vector(&[0, -1, 0])?);
    assert_eq!(PositivesOp::infer(&some)?.to_signed(), [-1]);
    let mut prepared = PositivesOp::prepare();
    assert_eq!((prepared.call(&some)?, prepared.call(&none)?), (vector(&[3, 4])?, vector::<i32>(&[])?));
    assert_eq!(by_name("positives", &[&some], Attrs::new())?, [vector(&[3, 4])?]);

    let mut out = vector(&[7, 7])?;
    assert_eq!(positives_into(&none, out.view_mut()?).unwrap_err().kind(), ErrorKind::Shape);
    assert_eq!(out, vector(&[7, 7])?);
    positives_into(&some, out.view_mut()?)?;
    assert_eq!(out, vector(&[3, 4])?);
    Ok(())
}
