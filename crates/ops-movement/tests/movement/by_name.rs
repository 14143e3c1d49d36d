//! Each op by name, against the method of that name.

use axten_backend_cpu as _;
use axten_ops_movement as movement;
use axten_tensor_core::{Attrs, DType, Meta, Op, Result, Tensor};

/// An op and its attributes, from text such as `narrow axis=1 start=0 len=2`.
fn parse(call: &str) -> Result<(&'static Op, Attrs)> {
    let mut words = call.split(' ');
    let (op, mut attrs) = (Op::find(words.next().unwrap())?, Attrs::new());
    for (name, value) in words.map(|word| word.split_once('=').unwrap()) {
        attrs.set(name, op.attribute(name)?.parse(value)?);
    }
    Ok((op, attrs))
}

fn call(call: &str, x: &Tensor) -> Result<Vec<Tensor>> {
    let (op, attrs) = parse(call)?;
    op.call(&[x], &attrs)?.into_iter().map(|output| output.downcast()).collect()
}

fn infer(call: &str, x: &Meta) -> Result<Vec<Meta>> {
    let (op, attrs) = parse(call)?;
    op.infer(&[x], &attrs)?.iter().map(|output| output.tensor().cloned()).collect()
}

fn input() -> Result<Tensor> {
    Tensor::arange(36, DType::I32)?.reshape([3, 3, 1, 4])?.narrow(0, 1, 2)
}

#[test]
fn each_op_is_its_method() -> Result<()> {
    for x in [input()?, input()?.flip([1])?] {
        let cases = [
            ("permute axes=-1,0,2,1", vec![x.permute([3, 0, 2, 1])?]),
            ("transpose axis0=0 axis1=-1", vec![x.transpose(0, 3)?]),
            ("narrow axis=3 start=-3 len=2", vec![x.narrow(3, 1, 2)?]),
            ("slice axis=1 start=1", vec![x.slice(1, 1.., 1)?]),
            ("slice axis=-1 end=0 step=-2", vec![x.slice(3, ..0, -2)?]),
            ("select axis=1 index=-1", vec![x.select(1, 2)?]),
            ("flip axes=0,-1", vec![x.flip([0, 3])?]),
            ("flip axes=", vec![x.clone()]),
            ("flip", vec![x.flip([0, 1, 2, 3])?]),
            ("broadcast_to shape=5,2,3,2,4", vec![x.broadcast_to([5, 2, 3, 2, 4])?]),
            ("squeeze axis=-2", vec![x.squeeze(2)?]),
            ("unsqueeze axis=-1", vec![x.unsqueeze(4)?]),
            ("reshape shape=-1,6", vec![x.reshape([4, 6])?]),
            ("split axis=-1 sizes=1,0,3", x.split(3, [1, 0, 3])?),
            ("contiguous", vec![x.contiguous()?]),
            ("cast dtype=f16", vec![x.to_dtype(DType::F16)?]),
            ("cast dtype=i32", vec![x.clone()]),
        ];
        for (text, expected) in cases {
            let outputs = call(text, &x)?;
            assert_eq!(outputs, expected, "{text}");
            assert_eq!(infer(text, &x.meta())?, expected.iter().map(Tensor::meta).collect::<Vec<_>>(), "{text}");
            for (output, expected) in outputs.iter().zip(&expected) {
                assert_eq!(output.layout(), expected.layout(), "{text}");
                assert_eq!(output.shares_storage(&x), expected.shares_storage(&x), "{text}");
                assert!(output.shares_storage(&x) || !parse(text)?.0.is_view(), "{text}");
            }
        }
    }
    Ok(())
}

#[test]
fn unknown_extents_stay_unknown_only_where_they_must() -> Result<()> {
    let x = Meta::from_signed([-1, 3, -1], DType::F32)?;
    for (text, expected) in [
        ("permute axes=1,2,0", "[f32 [3, ?, ?]]"),
        ("transpose axis0=1 axis1=2", "[f32 [?, ?, 3]]"),
        ("narrow axis=0 start=100 len=2", "[f32 [2, 3, ?]]"),
        ("slice axis=0 end=2", "[f32 [?, 3, ?]]"),
        ("slice axis=1 step=2", "[f32 [?, 2, ?]]"),
        ("select axis=0 index=100", "[f32 [3, ?]]"),
        ("flip axes=0", "[f32 [?, 3, ?]]"),
        ("broadcast_to shape=2,5,3,7", "[f32 [2, 5, 3, 7]]"),
        ("squeeze axis=2", "[f32 [?, 3]]"),
        ("unsqueeze axis=1", "[f32 [?, 1, 3, ?]]"),
        ("reshape shape=6,-1", "[f32 [6, ?]]"),
        ("split axis=0 sizes=1,2", "[f32 [1, 3, ?], f32 [2, 3, ?]]"),
        ("contiguous", "[f32 [?, 3, ?]]"),
        ("cast dtype=u8", "[u8 [?, 3, ?]]"),
    ] {
        assert_eq!(format!("{:?}", infer(text, &x)?), expected, "{text}");
    }
    Ok(())
}

#[test]
fn calls_and_inference_refuse_what_the_method_refuses() -> Result<()> {
    let x = input()?;
    let deep = Tensor::zeros([1; 64], DType::U8)?;
    for (text, x, refused) in [
        ("permute axes=0,1,2,2", &x, x.permute([0, 1, 2, 2])),
        ("transpose axis0=0 axis1=4", &x, x.transpose(0, 4)),
        ("narrow axis=0 start=1 len=2", &x, x.narrow(0, 1, 2)),
        ("slice axis=0 step=0", &x, x.slice(0, .., 0)),
        ("select axis=0 index=2", &x, x.select(0, 2)),
        ("flip axes=1,-3", &x, x.flip([1, -3])),
        ("broadcast_to shape=2,4,1,4", &x, x.broadcast_to([2, 4, 1, 4])),
        ("squeeze axis=0", &x, x.squeeze(0)),
        ("unsqueeze axis=0", &deep, deep.unsqueeze(0)),
        ("reshape shape=5,-1", &x, x.reshape([5, -1])),
        ("split axis=1 sizes=1,1", &x, x.split(1, [1, 1]).map(|mut parts| parts.remove(0))),
    ] {
        let expected = refused.unwrap_err().to_string();
        assert_eq!(call(text, x).unwrap_err().to_string(), expected);
        assert_eq!(infer(text, &x.meta()).unwrap_err().to_string(), expected);
    }
    assert_eq!(call("split axis=1 sizes=4,-1", &x).unwrap_err().argument(), Some("sizes"));
    assert_eq!(call("broadcast_to shape=-1,3,1,4", &x).unwrap_err().argument(), Some("shape"));
    Ok(())
}

#[test]
fn results_go_to_strided_destinations() -> Result<()> {
    let x = Tensor::arange(6, DType::I32)?.reshape([2, 3])?;
    let mut out = Tensor::zeros([3, 2], DType::F64)?;
    movement::cast_into(&x, DType::F64, out.view_mut()?.transpose(0, 1)?)?;
    assert_eq!(out.to_vec::<f64>()?, [0.0, 3.0, 1.0, 4.0, 2.0, 5.0]);

    let mut out = Tensor::zeros([3, 2], DType::I32)?;
    movement::permute_into(&x, [1, 0], out.view_mut()?.flip([1])?)?;
    assert_eq!(out.to_vec::<i32>()?, [3, 0, 4, 1, 5, 2]);
    Ok(())
}
