//! Every loop, and every way through a tile, against the core's rule for one element.

use axten_tensor_core::{DType, Element, Scalar, with_element};
use fastrand::Rng;

use super::{Caster, planned};
use crate::VectorLevel;
use crate::copy::nest::Place;
use crate::copy::tests::random_plan;

/// Random bits, and then most of the low ones all cleared or all set, so that ties and their neighbours are common.
fn values<A: Element>(rng: &mut Rng) -> Vec<A> {
    let width = size_of::<A>().min(8) as u32 * 8;
    let mut word = |nth: u64| {
        let low = (1 << rng.u32(..width)) - 1;
        let bits = rng.u64(..) >> (64 - width) >> if A::DTYPE.is_integer() { rng.u32(..width) } else { 0 };
        // Doubles are drawn near the range of singles, where their casts differ.
        let near = f64::from(f32::from_bits(bits as u32)).to_bits() ^ bits >> 35;
        let bits = if width == 64 && !A::DTYPE.is_integer() && !nth.is_multiple_of(8) { near } else { bits };
        let bits = [bits, bits & !low, bits | low, bits & !low | 1][rng.usize(..4)];
        if width <= 16 { nth } else { [bits, !bits][rng.usize(..2)] }
    };
    let mut value = |nth| {
        let bytes = word(nth).to_le_bytes().repeat(2);
        A::from_scalar(Scalar::from_bytes(&bytes[..size_of::<A>()], A::DTYPE).unwrap_or(Scalar::Bool(true)))
    };
    (0..1 << width.min(16)).map(&mut value).collect()
}

#[test]
fn every_rule_gives_what_the_core_does() {
    let narrow = [DType::F16, DType::BF16, DType::F8E4M3, DType::F8E5M2];
    let pairs = DType::ALL.into_iter().flat_map(|from| DType::ALL.map(|to| (from, to)));
    for (from, to) in pairs.filter(|(from, to)| from.is_float() || narrow.contains(to) || *to == DType::F32) {
        let (src, scalars): (Vec<u128>, Vec<Scalar>) = with_element!(from, A => {
            let values = values::<A>(&mut Rng::with_seed(1));
            let mut aligned = vec![0; values.len()];
            // SAFETY: a `u128` has the room and the alignment for any element.
            unsafe { aligned.as_mut_ptr().cast::<A>().copy_from(values.as_ptr(), values.len()) };
            (aligned, values.into_iter().map(axten_tensor_core::Cast::to_scalar).collect())
        });
        let expected: Vec<_> = scalars.iter().map(|given| given.cast_to_bytes(to)).collect();
        for level in VectorLevel::available() {
            let mut dst = vec![0u128; (src.len() * to.size()).div_ceil(16)];
            let at = Place { src: src.as_ptr().cast(), dst: dst.as_mut_ptr().cast() };
            // The rows are of every length up to some hundreds, so that each loop's ends are tested.
            let (caster, mut done) = (Caster::new(from, to, level), 0);
            for len in (1..).map_while(|len: usize| Some(len).filter(|len| len * (len - 1) / 2 < src.len())) {
                let at = at.offset((done * from.size()) as isize, (done * to.size()) as isize);
                // SAFETY: both have room for that many.
                unsafe { caster.cast(at, len.min(src.len() - done)) };
                done += len;
            }
            let bytes: Vec<u8> = dst.into_iter().flat_map(u128::to_ne_bytes).collect();
            for ((given, expected), got) in scalars.iter().zip(&expected).zip(bytes.chunks(to.size())) {
                let expected = &expected[..to.size()];
                let is_nan = |bytes| Scalar::from_bytes(bytes, to).is_ok_and(|value| value.cast::<f64>().is_nan());
                // Only between the common floats is a NaN's payload the same on every path.
                let is_exact = [from, to].iter().all(|dtype| matches!(dtype, DType::F32 | DType::BF16)) && from != to;
                let agree = got == expected || !is_exact && is_nan(got) && is_nan(expected);
                assert!(agree, "{given:?} from {from} to {to} at {level:?}: {got:x?}, not {expected:x?}");
            }
        }
    }
}

#[test]
fn any_layouts_give_what_a_naive_cast_does() {
    let rng = &mut Rng::with_seed(1);
    let dtypes = [DType::U8, DType::I8, DType::I16, DType::BF16, DType::I32, DType::F32, DType::I64, DType::F64];
    for case in 0..2000 {
        let [from, to] = [(); 2].map(|()| dtypes[rng.usize(..dtypes.len())]);
        let (most, disorder) = (1 << rng.u8(5..17), rng.u8(..4) * 4);
        let (plan, [read, written]) = random_plan(rng, most, disorder);
        // Small whole numbers, which every dtype has bytes for. Words keep them aligned, and end within 8 bytes.
        let numbers: Vec<_> = (0..read).map(|_| rng.u8(..100)).collect();
        let [before, after] =
            [from, to].map(|dtype| -> Vec<_> { (0..=100).map(|n| Scalar::Int(n).cast_to_bytes(dtype)).collect() });
        let words = |table: &[[u8; 16]], dtype: DType, numbers: &[u8]| -> Vec<u64> {
            let mut bytes: Vec<u8> =
                numbers.iter().flat_map(|&n| &table[usize::from(n)][..dtype.size()]).copied().collect();
            bytes.resize(bytes.len().next_multiple_of(8), 0);
            bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect()
        };
        let mut expected = vec![100; written];
        let (src, mut dst) = (words(&before, from, &numbers), words(&after, to, &expected));
        plan.offsets().for_each(|(read, write)| expected[write] = numbers[read]);
        // SAFETY: each buffer holds its layout's span, and all of the source is initialised.
        unsafe { planned(&plan, (src.as_ptr().cast(), from), rng.bool(), (dst.as_mut_ptr().cast(), to)) };
        assert!(dst == words(&after, to, &expected), "case {case}: {from} to {to}: {plan:?}");
    }
}
