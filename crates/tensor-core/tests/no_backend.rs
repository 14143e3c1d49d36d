//! A program that links no backend.

use axten_tensor_core::{BackendInfo, DType, ErrorKind, Tensor, TensorRef};

#[test]
fn constructors_say_what_to_link() {
    assert!(BackendInfo::all().is_empty());
    let borrowed = TensorRef::from_slice(&[1], [1]).map(drop);
    for result in [Tensor::zeros([1], DType::F32).map(drop), Tensor::from_vec(vec![1], [1]).map(drop), borrowed] {
        let error = result.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Registry);
        assert!(error.to_string().contains("use axten_backend_cpu as _;"), "{error}");
    }
}
