//! Rules on axes and shapes that views and shape rules share.

use super::check_rank;
use crate::{Dims, Extent, Result, bail, ensure, error};

/// The position that `index` names among `len`, counting from the end if it is negative.
#[inline]
fn wrap(index: i64, len: usize) -> Option<usize> {
    let position = if index < 0 { index.saturating_add_unsigned(len as u64) } else { index };
    usize::try_from(position).ok()
}

/// The axis that `axis` names, counting from the end if it is negative.
#[inline]
pub fn axis(axis: i64, rank: usize) -> Result<usize> {
    let found = wrap(axis, rank).filter(|&axis| axis < rank);
    found.ok_or_else(|| error!(Shape, "axis {axis} is out of range for rank {rank}"))
}

/// A bit for each of `axes`, which are resolved as [`axis`] does. None may come twice.
#[inline(always)]
pub fn axis_set(axes: &[i64], rank: usize) -> Result<u64> {
    check_rank(rank)?;
    let mut set = 0;
    for &given in axes {
        let axis = axis(given, rank)?;
        ensure!(set >> axis & 1 == 0, Shape, "axis {axis} comes twice in {axes:?}");
        set |= 1 << axis;
    }
    Ok(set)
}

/// Resolves each of `axes` as [`axis`] does. None may come twice.
pub fn distinct_axes(axes: &[i64], rank: usize) -> Result<Dims<usize>> {
    axis_set(axes, rank)?;
    Dims::try_from_fn(axes.len(), |index| axis(axes[index], rank))
}

/// Resolves `axes`, which must name every axis once.
pub fn permutation(axes: &[i64], rank: usize) -> Result<Dims<usize>> {
    ensure!(axes.len() == rank, Shape, "rank {rank} needs a permutation of {rank} axes, got {axes:?}");
    distinct_axes(axes, rank)
}

/// The position that `index` names on an axis, counting from the end if it is negative.
#[inline]
pub fn index(index: i64, extent: usize) -> Result<usize> {
    let found = wrap(index, extent).filter(|&index| index < extent);
    found.ok_or_else(|| error!(Index, "index {index} is out of range for extent {extent}"))
}

/// The start of `len` elements on an axis, counting from the end if `start` is negative.
#[inline]
pub fn start(start: i64, len: usize, extent: usize) -> Result<usize> {
    let found = wrap(start, extent).filter(|&start| start <= extent && len <= extent - start);
    found.ok_or_else(|| error!(Index, "{len} elements from {start} are out of range for extent {extent}"))
}

/// An error unless `sizes` add up to `extent`.
pub fn check_split(sizes: &[usize], extent: Extent) -> Result<()> {
    let total = sizes.iter().fold(0usize, |total, &size| total.saturating_add(size));
    ensure!(extent.admits(total), Shape, "sizes {sizes:?} add up to {total}, but the axis has extent {extent}");
    Ok(())
}

/// An error unless an axis of this extent can be removed.
pub fn check_squeeze(axis: usize, extent: Extent) -> Result<()> {
    ensure!(extent.admits(1), Shape, "axis {axis} has extent {extent}, and only extent 1 can be removed");
    Ok(())
}

/// An error unless `from` broadcasts to `to` by NumPy's rule.
pub fn check_broadcast<E: Copy + Into<Extent> + std::fmt::Debug>(from: &[E], to: &[usize]) -> Result<()> {
    let fits = |(&from, &to): (&E, &usize)| from.into().admits(1) || from.into().admits(to);
    let all_fit = from.len() <= to.len() && from.iter().rev().zip(to.iter().rev()).all(fits);
    ensure!(all_fit, Shape, "shape {from:?} does not broadcast to {to:?}");
    Ok(())
}

/// The shape that `target` asks of a tensor of shape `from`. One of its extents may be -1, which
/// stands for what is left.
pub fn reshaped<E: Copy + Into<Extent> + std::fmt::Debug>(from: &[E], target: &[i64]) -> Result<Dims<Extent>> {
    check_rank(target.len())?;
    let numel = Extent::product(from.iter().map(|&extent| extent.into()))?;
    let mut shape = Dims::new();
    for &extent in target {
        shape.push(Extent::from_signed(extent)?);
    }
    let given = Extent::product(shape.iter().copied().filter(|extent| extent.is_known()))?.known()?;
    let mut open = shape.iter_mut().filter(|extent| !extent.is_known());
    match (open.next(), open.next(), numel.get()) {
        (_, Some(_), _) => bail!(Shape, "only one extent of {target:?} may be -1"),
        (Some(_), _, _) if given == 0 => bail!(Shape, "the -1 in {target:?} is ambiguous beside an extent of 0"),
        (_, _, None) => {}
        (Some(rest), _, Some(numel)) if numel % given == 0 => *rest = (numel / given).into(),
        (None, _, Some(numel)) if numel == given => {}
        _ => bail!(Shape, "shape {from:?} has {numel} elements, which do not fill {target:?}"),
    }
    Ok(shape)
}
