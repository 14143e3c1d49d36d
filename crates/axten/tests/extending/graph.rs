//! A graph executor that knows no op: it has only names, and what [`Op`] offers.

use axten::prelude::*;
use axten::{ErrorKind, Input, OutputMeta, Prepared, Result};

/// Values are numbered: first the graph's inputs, then each node's outputs in order.
struct Node {
    call: Prepared,
    inputs: Vec<usize>,
    attrs: Attrs,
}

impl Node {
    fn new(op: &str, inputs: &[usize], settings: &[(&str, &str)]) -> Result<Self> {
        let (op, mut attrs) = (Op::find(op)?, Attrs::new());
        for &(name, text) in settings {
            attrs.set(name, op.attribute(name)?.parse(text)?);
        }
        Ok(Self { call: op.prepare(), inputs: inputs.to_vec(), attrs })
    }

    fn arguments<'a>(&self, values: &'a [impl Input]) -> Vec<&'a dyn Input> {
        self.inputs.iter().map(|&number| &values[number] as &dyn Input).collect()
    }
}

fn infer(nodes: &[Node], inputs: &[Meta]) -> Result<Vec<Meta>> {
    let mut values: Vec<_> = inputs.iter().cloned().map(OutputMeta::Tensor).collect();
    for node in nodes {
        values.extend(node.call.op().infer(&node.arguments(&values), &node.attrs)?);
    }
    values.iter().map(|value| value.tensor().cloned()).collect()
}

fn run(nodes: &mut [Node], inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
    let mut values: Vec<_> = inputs.iter().map(|&input| Box::new(input.clone()) as Box<dyn Value>).collect();
    for node in nodes {
        values.extend(node.call.call(&node.arguments(&values), &node.attrs)?);
    }
    values.into_iter().map(|value| value.downcast()).collect()
}

/// Built-in ops, a view, and two of the tests' own.
fn graph() -> Result<[Node; 5]> {
    Ok([
        Node::new("tile", &[0], &[("repeats", "1,2")])?,
        Node::new("transpose", &[1], &[("axis0", "0"), ("axis1", "1")])?,
        Node::new("affine", &[2, 3], &[])?,
        Node::new("row_max", &[4], &[])?,
        Node::new("sum", &[5], &[])?,
    ])
}

#[test]
fn shapes_are_inferred_ahead_and_hold_at_two_batch_sizes() -> Result<()> {
    let mut nodes = graph()?;
    let weight = Tensor::from_vec(vec![1, 0, 1, 0, 0, 1, 0, 1, 2, 0, 0, -1], [3, 4])?;
    let inferred = infer(&nodes, &[Meta::from_signed([-1, 2], DType::I32)?, weight.meta()])?;
    assert_eq!(format!("{:?}", &inferred[2..]), "[i32 [?, 4], i32 [4, 3], i32 [?, 3], i32 [?], i64 [?], i64 []]");

    // A row `[a, b]` becomes `[2a, 2b, 2a - b]`.
    for (rows, best, total) in [(vec![1, 2], vec![1i64], 4i64), (vec![3, 1, 0, 5, 2, -1], vec![0, 1, 2], 21)] {
        let values = run(&mut nodes, &[&Tensor::from_vec(rows, [best.len(), 2])?, &weight])?;
        assert_eq!(values.len(), inferred.len());
        for (value, meta) in values.iter().zip(&inferred) {
            assert!(meta.admits(value.shape()) && meta.dtype() == value.dtype(), "{value:?} is no {meta}");
        }
        assert_eq!((values[6].to_vec()?, values[7].item()?), (best, total));
    }
    Ok(())
}

#[test]
fn a_mismatch_is_found_before_there_is_data() -> Result<()> {
    let inputs = [Meta::from_signed([-1, 5], DType::I32)?, Meta::from_signed([3, 4], DType::I32)?];
    let error = infer(&graph()?, &inputs).unwrap_err();
    assert_eq!((error.op(), error.kind()), (Some("affine"), ErrorKind::Shape));
    Ok(())
}
