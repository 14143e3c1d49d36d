//! The forms in place: each is the op's `_into` call, with [`InPlace`] as its first operand.

use axten_tensor_core::{AsTensorMut, InPlace, OperandMeta, Pass, Result};

macro_rules! in_place {
    ($($method:ident = $op:ident $into:ident($($name:ident: $type:ty),*);)*) => {$(
        #[doc = concat!("Replaces it with [`", stringify!($op), "`](crate::", stringify!($op), "()) of itself.")]
        #[inline]
        fn $method(&mut self, $($name: impl Pass<$type>),*) -> Result<()> {
            let out = self.as_tensor_mut().map_err(|error| error.in_op(stringify!($method)))?;
            crate::$into(InPlace::of(&out), $($name,)* out)
        }
    )*};
}

type Operand = OperandMeta<'static>;

/// Elementwise ops and softmax in place, as methods of tensors that can be written.
///
/// The other operands must broadcast to its shape. To put it in another position, as in `x = 1 - x`, pass
/// [`InPlace`] to an `_into` call.
///
/// ```
/// use axten_ops_math::MathInPlaceExt;
/// use axten_tensor_core::Tensor;
///
/// let mut x = Tensor::from_vec(vec![1, 2, 3, 4], [2, 2])?;
/// x.add_in_place(10)?;
/// x.view_mut()?.select(1, 0)?.neg_in_place()?;
/// assert_eq!(x.to_vec::<i32>()?, [-11, 12, -13, 14]);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
pub trait MathInPlaceExt: AsTensorMut {
    in_place! {
        add_in_place = add add_into(b: Operand);
        sub_in_place = sub sub_into(b: Operand);
        mul_in_place = mul mul_into(b: Operand);
        div_in_place = div div_into(b: Operand);
        pow_in_place = pow pow_into(b: Operand);
        minimum_in_place = minimum minimum_into(b: Operand);
        maximum_in_place = maximum maximum_into(b: Operand);
        logical_and_in_place = logical_and logical_and_into(b: Operand);
        logical_or_in_place = logical_or logical_or_into(b: Operand);
        logical_xor_in_place = logical_xor logical_xor_into(b: Operand);
        clamp_in_place = clamp clamp_into(min: Operand, max: Operand);
        logical_not_in_place = logical_not logical_not_into();
        neg_in_place = neg neg_into();
        abs_in_place = abs abs_into();
        sqrt_in_place = sqrt sqrt_into();
        exp_in_place = exp exp_into();
        log_in_place = log log_into();
        tanh_in_place = tanh tanh_into();
        sin_in_place = sin sin_into();
        cos_in_place = cos cos_into();
        erf_in_place = erf erf_into();
        sigmoid_in_place = sigmoid sigmoid_into();
        softmax_in_place = softmax softmax_into(axis: i64);
    }
}

impl<T: AsTensorMut + ?Sized> MathInPlaceExt for T {}
