//! The launches that are chosen for common copies with 256 MiB of output or more.

use axten_tensor_core::Layout;

use super::*;

const OUTPUT: usize = 256 << 20;

/// Aligned as the pool's are.
const ADDRESS: u64 = 1 << 32;

fn units(axes: impl IntoIterator<Item = CopyAxis>, width: usize) -> Units {
    let mut plan = CopyPlan::default();
    assert!(plan.set(0, 0, axes));
    assert!(plan.numel() * width >= OUTPUT, "{plan:?} is too small");
    Units::new(plan.axes().iter().copied(), width, ADDRESS, ADDRESS)
}

fn tile(width: usize, shape: &[usize], repeats: &[usize]) -> Units {
    let tiled: Vec<_> = shape.iter().zip(repeats).map(|(len, count)| len * count).collect();
    let (from, to) = (Layout::contiguous(shape).unwrap(), Layout::contiguous(&tiled).unwrap());
    let axes = from.axes().zip(to.strides()).zip(repeats).flat_map(|(((len, src), &dst), &count)| {
        [CopyAxis { len: count, src: 0, dst: dst * len as isize }, CopyAxis { len, src, dst }]
    });
    units(axes, width)
}

fn permute(width: usize, shape: &[usize], order: &[i64]) -> Units {
    let from = Layout::contiguous(shape).unwrap().permute(order).unwrap();
    let to = Layout::contiguous(from.shape()).unwrap();
    units(from.axes().zip(to.strides()).map(|((len, src), &dst)| CopyAxis { len, src, dst }), width)
}

#[test]
fn tiles_store_only_whole_vectors_and_share_their_loads() {
    // The last two are the bytes in a load, and the stores for each chunk.
    let cases = [
        ("token ids", tile(8, &[1, 512], &[65536, 1]), 16, 16),
        ("small mask", tile(4, &[1, 1, 64, 64], &[2048, 8, 1, 1]), 16, 16),
        ("class token", tile(4, &[1, 1, 768], &[87552, 1, 1]), 16, 16),
        ("position table", tile(4, &[1, 197, 768], &[448, 1, 1]), 16, 16),
        ("grouped keys", tile(2, &[16, 8, 1, 2048, 128], &[1, 1, 4, 1, 1]), 16, 4),
        ("attention mask", tile(1, &[88, 1, 1, 512], &[1, 12, 512, 1]), 16, 16),
        ("grey to RGB", tile(1, &[47520, 1920, 1], &[1, 1, 3]), 1, 1),
        ("column", tile(4, &[4_200_000, 1], &[1, 16]), 4, 1),
        ("anchors", tile(4, &[96, 200, 200, 2], &[1, 1, 1, 9]), 8, 1),
        ("texture", tile(1, &[64, 64, 3], &[704, 32, 1]), 16, 16),
        ("rank 6", tile(4, &[212, 5, 6, 7, 8, 3], &[2; 6]), 4, 16),
        ("square", tile(4, &[2048, 2048], &[4, 4]), 16, 16),
    ];
    for (name, mut units, load, stores) in cases {
        assert!(Transpose::new(&units).is_none(), "{name}");
        let (unit, bytes) = (units.unit, units.unit * crate::nest::steps(&units.axes));
        let gather = Gather::new(&mut units);
        assert_eq!((unit, gather.repeats.len(), gather.wide), (load, stores, false), "{name}");
        assert_eq!(gather.threads * stores * VECTOR, bytes, "{name}");
    }
}

#[test]
fn permutes_move_vectors_through_shared_memory() {
    let cases = [
        ("f32 matrix", permute(4, &[8192, 8192], &[1, 0]), 64, 64),
        ("u8 matrix", permute(1, &[16384, 16384], &[1, 0]), 128, 128),
        ("f16 matrix", permute(2, &[131_072, 1024], &[1, 0]), 64, 128),
        ("pixels to planes", permute(1, &[47520, 1920, 3], &[2, 0, 1]), 3, 5376),
        ("channels last", permute(4, &[336, 64, 56, 56], &[0, 2, 3, 1]), 64, 64),
        ("reversed axes", permute(8, &[780, 13, 14, 15, 16], &[4, 3, 2, 1, 0]), 16, 128),
    ];
    for (name, units, columns, rows) in cases {
        let it = Transpose::new(&units).expect(name);
        assert_eq!(
            (it.columns, it.rows, it.wide_loads, it.wide_stores, it.wide),
            (columns, rows, true, true, false),
            "{name}"
        );
    }
}

#[test]
fn permutes_of_runs_or_of_a_few_planes_are_gathered() {
    let heads = permute(2, &[344, 512, 12, 64], &[0, 2, 1, 3]);
    let pixel_shuffle = permute(4, &[75, 2, 2, 360, 640], &[0, 3, 1, 4, 2]);
    assert!(Transpose::new(&heads).is_none() && Transpose::new(&pixel_shuffle).is_none());
    assert_eq!((heads.unit, pixel_shuffle.unit), (16, 4));
}

#[test]
fn indices_are_wide_only_when_units_outnumber_32_bits() {
    assert!(!Gather::new(&mut tile(1, &[1024], &[1 << 23])).wide);
    assert!(Gather::new(&mut tile(1, &[1023], &[1 << 23])).wide);
}
