//! What the CPU kernels of elementwise ops share.
//!
//! The loop casts as it reads and writes, so few instances serve all dtypes: `f32` serves the narrower floats, and
//! an unsigned integer serves the signed one of its width where the bits agree.

pub(crate) use axten_backend_cpu::map::{map, map_with_cost, math, on_halves, usually};
pub(crate) use axten_infershape_macros::kernel;
pub(crate) use axten_tensor_core::{Complex, DType, Operand, Output, Result, Scalar, bf16, f16};

/// What a polynomial of `f32` and a call of the C library cost, as `map_with_cost` counts.
pub(crate) const POLYNOMIAL: usize = 16;
pub(crate) const CALL: usize = 128;

/// Evaluates `$body` with the operands, and with `$T` the type that computes on their dtype. The first class
/// that has the dtype wins, and the rule has refused all that none has.
macro_rules! by_dtype {
    ($operands:ident = $given:expr; $($($class:ident)|+ <$T:ident> => $body:expr),+ $(,)?) => {{
        let mut $operands = $given;
        let dtype = prepare(&mut $operands);
        $(by_dtype!(@each dtype [$($class)+] $T $body);)+
        Err(crate::cpu::unsupported(dtype))
    }};
    (@each $dtype:ident [$($class:ident)+] $T:ident $body:expr) => { $(by_dtype!(@$class $dtype $T $body);)+ };
    (@bits $($rest:tt)+) => { by_dtype!(@ [Bool | I8 | U8: u8, I16 | U16: u16, I32 | U32: u32, I64 | U64: u64] $($rest)+) };
    (@signed $($rest:tt)+) => { by_dtype!(@ [I8: i8, I16: i16, I32: i32, I64: i64] $($rest)+) };
    (@unsigned $($rest:tt)+) => { by_dtype!(@ [Bool | U8: u8, U16: u16, U32: u32, U64: u64] $($rest)+) };
    (@single $($rest:tt)+) => { by_dtype!(@ [F8E4M3 | F8E5M2 | F16 | BF16 | F32: f32] $($rest)+) };
    (@double $($rest:tt)+) => { by_dtype!(@ [F64: f64] $($rest)+) };
    (@float $($rest:tt)+) => { by_dtype!(@single $($rest)+); by_dtype!(@double $($rest)+) };
    (@complex $($rest:tt)+) => { by_dtype!(@ [Complex64: Complex<f32>, Complex128: Complex<f64>] $($rest)+) };
    (@half $($rest:tt)+) => { by_dtype!(@ [F16: f16] $($rest)+) };
    (@brain $($rest:tt)+) => { by_dtype!(@ [BF16: bf16] $($rest)+) };
    (@narrow $($rest:tt)+) => { by_dtype!(@ [I8 | I16 | I32 | U8 | U16: i32] $($rest)+) };
    (@wide_signed $($rest:tt)+) => { by_dtype!(@ [I8 | I16 | I32 | I64: i64] $($rest)+) };
    (@wide_unsigned $($rest:tt)+) => { by_dtype!(@ [U8 | U16 | U32 | U64: u64] $($rest)+) };
    (@ [$($($variant:ident)|+: $type:ty),+] $dtype:ident $T:ident $body:expr) => {$(
        if let $(DType::$variant)|+ = $dtype {
            #[allow(dead_code)]
            type $T = $type;
            return $body;
        }
    )+};
}
pub(crate) use by_dtype;

#[cold]
pub(crate) fn unsupported(dtype: DType) -> axten_tensor_core::Error {
    axten_tensor_core::error!(DType, "it does not take {dtype}")
}

/// Gives the dtype that `operands` share, and rounds the numbers among them to it, as NumPy does. A kernel that
/// computes in a wider type would otherwise find that `x` differs from the very number that it was filled with.
#[inline(always)]
pub(crate) fn prepare(operands: &mut [Operand<'_>]) -> DType {
    #[inline(never)]
    fn round_numbers(operands: &mut [Operand<'_>], dtype: DType) {
        for operand in operands {
            if let Operand::Scalar(value) = operand {
                *value = Scalar::from_bytes(&value.cast_to_bytes(dtype)[..dtype.size()], dtype).unwrap_or(*value);
            }
        }
    }
    let dtype = operands.iter().find_map(|operand| operand.dtype()).unwrap_or(DType::Bool);
    if dtype.is_float() && dtype.size() < DType::F32.size() {
        round_numbers(operands, dtype);
    }
    dtype
}
