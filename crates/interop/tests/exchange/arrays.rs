use axten_interop::ndarray::{from_array, from_view, from_view_mut, into_array, view, view_mut};
use axten_tensor_core::{DType, Result, Tensor};
use ndarray::{Array, Array3, ArrayD, Axis, Ix1, Ix2, Ix3, IxDyn, array, s};

/// Arrays with every kind of stride, and whether each shows all of its `Vec`.
fn arrays() -> [(Array3<i32>, bool); 5] {
    let whole = || Array::from_iter(0..24).into_shape_with_order((2, 3, 4)).unwrap();
    [
        (whole(), true),
        (whole().permuted_axes([2, 0, 1]), true),
        (whole().slice_move(s![..;-1, .., ..;-1]).reversed_axes(), true),
        (whole().slice_move(s![1.., ..;-2, 1..3]), false),
        (whole().slice_move(s![..;-1, 0..0, ..]), false),
    ]
}

#[test]
fn views_and_arrays_pass_both_ways_at_their_address() -> Result<()> {
    for (array, is_whole) in arrays() {
        let (expected, address) = (array.clone(), array.as_ptr());
        let borrowed = from_view(array.view())?;
        assert_eq!(borrowed.to_vec::<i32>()?, Vec::from_iter(array.iter().copied()));
        let back = view::<i32, IxDyn>(&borrowed)?;
        assert!(back == expected.view().into_dyn() && (back.is_empty() || back.as_ptr() == address));

        let tensor = from_array(array)?;
        assert!(tensor.is_empty() || view::<i32, Ix3>(&tensor)?.as_ptr() == address);
        let back: Array3<i32> = into_array(tensor)?;
        assert!(back == expected && (!is_whole || back.as_ptr() == address));
    }
    Ok(())
}

#[test]
fn writes_show_on_the_other_side() -> Result<()> {
    let mut array = array![[1, 2, 3], [4, 5, 6]];
    from_view_mut(array.slice_mut(s![..;-1, ..;2]))?.select(0, 0)?.fill(0)?;
    assert_eq!(array, array![[1, 2, 3], [0, 5, 0]]);

    let mut tensor = Tensor::arange(4, DType::I32)?.reshape([2, 2])?;
    view_mut::<i32, Ix2>(tensor.view_mut()?.flip([1])?)?.index_axis_mut(Axis(1), 0).fill(9);
    assert_eq!(tensor.to_vec::<i32>()?, [0, 9, 2, 9]);
    assert!(view_mut::<i32, Ix2>(tensor.view_mut()?.narrow(1, 0, 0)?)?.is_empty());
    Ok(())
}

#[test]
fn odd_layouts_convert_and_wrong_types_are_errors() -> Result<()> {
    let x = Tensor::arange(2, DType::U8)?;
    let odd = x.as_strided([2, 1, 2], [0, isize::MIN, -1], 1)?;
    assert_eq!(view::<u8, Ix3>(&odd)?, array![[[1, 0]], [[1, 0]]]);
    let shared: ArrayD<u8> = into_array(x.flip([0])?)?;
    assert_eq!(shared, array![1, 0].into_dyn());
    assert!(view::<i8, Ix1>(&x).unwrap_err().to_string().contains("i8"));
    assert!(into_array::<u8, Ix2>(x).unwrap_err().to_string().contains("rank 2"));
    Ok(())
}
