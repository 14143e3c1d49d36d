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
fn tiles_store_only_whole_chunks_and_share_their_work() {
    let cases = [
        ("token ids", tile(8, &[1, 512], &[65536, 1]), 16),
        ("position table", tile(4, &[1, 197, 768], &[448, 1, 1]), 16),
        ("grouped keys", tile(2, &[16, 8, 1, 2048, 128], &[1, 1, 4, 1, 1]), 16),
        ("attention mask", tile(1, &[88, 1, 1, 512], &[1, 12, 512, 1]), 16),
        ("grey to RGB", tile(1, &[47520, 1920, 1], &[1, 1, 3]), 4),
        ("column", tile(4, &[4_200_000, 1], &[1, 16]), 16),
        ("anchors", tile(4, &[96, 200, 200, 2], &[1, 1, 1, 9]), 16),
        ("texture", tile(1, &[64, 64, 3], &[704, 32, 1]), 16),
        ("rank 6", tile(4, &[212, 5, 6, 7, 8, 3], &[2; 6]), 16),
    ];
    for (name, mut units, chunk) in cases {
        assert!(!units.transposes(), "{name}");
        let unit = units.unit;
        let gather = Gather::new(&mut units);
        assert_eq!((unit * gather.lanes, gather.wide), (chunk, false), "{name}");
        assert!(gather.repeats.len() * gather.turns.count() >= 4, "{name}");
    }
}

#[test]
fn aligned_permutes_are_transposed_in_registers() {
    let cases = [
        ("f32 matrix", permute(4, &[8192, 8192], &[1, 0]), 4, 4),
        ("u8 matrix", permute(1, &[16384, 16384], &[1, 0]), 16, 16),
        ("grey frames", permute(1, &[130, 1080, 1920], &[0, 2, 1]), 8, 8),
        ("pixels to planes", permute(1, &[47520, 1920, 3], &[2, 0, 1]), 16, 3),
        ("channels last", permute(4, &[336, 64, 56, 56], &[0, 2, 3, 1]), 4, 4),
        ("reversed axes", permute(8, &[780, 13, 14, 15, 16], &[4, 3, 2, 1, 0]), 2, 2),
    ];
    for (name, units, lanes, columns) in cases {
        let it = Transpose::new(&units).filter(|_| units.transposes()).expect(name);
        assert_eq!((it.lanes, it.columns, it.wide), (lanes, columns, false), "{name}");
    }
}

#[test]
fn odd_permutes_go_in_boxes_with_long_runs_on_both_sides() {
    let (matrix, pixels) = (permute(4, &[8193, 8195], &[1, 0]), permute(1, &[9000, 10000, 3], &[1, 0, 2]));
    for (units, lens) in [(matrix, &[64, 64][..]), (pixels, &[3, 37, 36])] {
        assert!(units.transposes() && Transpose::new(&units).is_none());
        assert_eq!(*Permute::new(&units).unwrap().lens, *lens);
    }
}

#[test]
fn permutes_of_runs_or_of_a_few_planes_are_gathered() {
    assert!(!permute(2, &[344, 512, 12, 64], &[0, 2, 1, 3]).transposes());
    assert!(!permute(4, &[75, 2, 2, 360, 640], &[0, 3, 1, 4, 2]).transposes());
}

#[test]
fn indices_are_wide_only_when_units_outnumber_32_bits() {
    assert!(!Gather::new(&mut tile(1, &[1024], &[1 << 23])).wide);
    assert!(Gather::new(&mut tile(1, &[1023], &[1 << 23])).wide);
}
