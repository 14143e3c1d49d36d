//! What an any-tensor holds, says and drops.

use std::collections::HashMap;
use std::sync::Arc;

use axten_tensor_any::AnyTensor;
use axten_tensor_core::{ErrorKind, Result, Tensor, Value};

#[test]
fn the_first_mutable_access_fixes_the_type() -> Result<()> {
    let mut slot = AnyTensor::new();
    assert!(slot.is_empty() && !slot.is::<u32>() && !slot.is::<()>());
    *slot.get_or_default::<u32>()? += 2;
    *slot.get_or_default::<u32>()? += 2;
    *slot.get_mut::<u32>()? += 1;
    assert!(slot.is::<u32>() && !slot.is::<i32>() && !slot.is::<&u32>() && !slot.is::<Box<u32>>());
    assert_eq!(slot.get_or_default::<i32>().unwrap_err().kind(), ErrorKind::DType);
    assert_eq!(slot.take::<i32>().unwrap_err().kind(), ErrorKind::DType);
    assert_eq!(slot.take::<u32>()?, 5);
    assert!(slot.is_empty());
    Ok(())
}

#[test]
fn reading_an_empty_one_says_to_set_it() {
    let mut slot = AnyTensor::new();
    for error in
        [slot.get::<String>().unwrap_err(), slot.get_mut::<String>().unwrap_err(), slot.take::<String>().unwrap_err()]
    {
        assert_eq!(error.to_string(), "expected a `String`, but the any-tensor is empty; `set` it first");
    }
}

#[test]
fn errors_name_both_types_as_they_are_written() {
    let slot = AnyTensor::holding(HashMap::<String, (u8, [Option<&str>; 2])>::new());
    assert_eq!(
        slot.get::<Box<dyn Value>>().unwrap_err().to_string(),
        "expected a `Box<dyn Value>`, but the any-tensor holds a `HashMap<String, (u8, [Option<&str>; 2])>`"
    );

    let slot = AnyTensor::holding(std::fmt::Error);
    let message = slot.get::<std::io::Error>().unwrap_err().to_string();
    assert!(message.contains("fmt::Error") && message.contains("io::"), "{message}");
    assert_eq!(format!("{slot:?} {:?}", AnyTensor::new()), "AnyTensor(Error) AnyTensor(empty)");
}

#[test]
fn a_value_is_dropped_exactly_once() -> Result<()> {
    let witness = Arc::new(());
    let alive = || Arc::strong_count(&witness) - 1;
    let [mut a, mut b] = [(); 2].map(|()| AnyTensor::holding(witness.clone()));
    std::mem::swap(&mut a, &mut b);
    assert_eq!(alive(), 2);
    a = b;
    assert_eq!(alive(), 1);
    let taken = a.take::<Arc<()>>()?;
    assert_eq!(alive(), 1);
    a.set(taken);
    a.set(7);
    assert_eq!(alive(), 0);
    a.set(witness.clone());
    a.clear();
    assert_eq!(alive(), 0);
    a.set(witness.clone());
    std::thread::spawn(move || drop(a)).join().unwrap();
    assert_eq!(alive(), 0);
    Ok(())
}

#[test]
fn it_is_a_value_with_a_checked_downcast() -> Result<()> {
    let value: Box<dyn Value> = Box::new(AnyTensor::holding(1u8));
    assert!(value.downcast_ref::<Tensor>().unwrap_err().to_string().contains("any-tensor"));
    assert_eq!(value.downcast::<AnyTensor>()?.get::<u8>()?, &1);
    Ok(())
}
