//! Arguments whose values reach the shape rule, from whatever device they are on.

use std::ops::Range;

use super::{Arg, Param, ParamKind, RuleParam};
use crate::{AsTensor, DType, Device, Dims, Extent, Meta, Result, Scalar, SmallVec, Tensor, TensorRef, bail, ensure};

/// An input whose values the shape rule reads. It may be on any device, which the call then waits
/// for. Kernels take it as any other input, and get the copy on the host.
#[derive(Clone, Copy, Debug)]
pub struct HostRead<'a> {
    meta: &'a Meta,
    values: Option<&'a TensorRef<'a>>,
}

impl<'a> HostRead<'a> {
    /// Its dtype and shape.
    pub fn meta(self) -> &'a Meta {
        self.meta
    }

    /// The tensor, on the host. It is `None` in inference without data.
    pub fn values(self) -> Option<&'a TensorRef<'a>> {
        self.values
    }
}

impl<'a> RuleParam<'a> for HostRead<'a> {
    const KIND: ParamKind = ParamKind::HostRead;
    type Held = (Meta, Option<&'a TensorRef<'a>>);

    fn hold(arg: &Arg<'a>) -> Result<Self::Held> {
        Ok((<&Meta>::hold(arg)?, if let Arg::Tensor(tensor) = *arg { Some(tensor) } else { None }))
    }

    fn lend((meta, values): &'a Self::Held) -> Self {
        Self { meta, values: *values }
    }
}

/// A list of counts, none negative. Callers give numbers, one i32 or i64 tensor of them, or a list
/// that mixes numbers and one-element tensors. Tensors may be on any device, and cost one wait in all.
///
/// In inference without data, counts held in tensors are unknown. In a kernel all are known.
#[derive(Clone, Copy)]
pub struct Counts<'a> {
    values: &'a [i64],
    /// Their sum, if checking them found it.
    sum: Option<usize>,
}

impl<'a> Counts<'a> {
    #[inline]
    pub(super) fn checked(values: &'a [i64]) -> Result<Self> {
        /// From this length a loop with no branch is quicker.
        const LONG: usize = 16;

        let sum = if values.len() >= LONG { plain_sum(values) } else { None };
        if sum.is_none() {
            for (index, &value) in values.iter().enumerate() {
                check_count(index, value)?;
            }
        }
        Ok(Self { values, sum })
    }

    /// Those that are negative are unknown.
    #[inline]
    pub(super) fn partial(values: &'a [i64]) -> Self {
        Self { values, sum: None }
    }

    /// How many there are.
    #[inline]
    pub fn len(self) -> usize {
        self.values.len()
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.values.is_empty()
    }

    /// The count at `index`, which panics out of bounds as `[]` does.
    #[inline]
    pub fn at(self, index: usize) -> Extent {
        usize::try_from(self.values[index]).map_or(Extent::UNKNOWN, Extent::from)
    }

    /// The counts.
    #[inline]
    pub fn iter(self) -> impl DoubleEndedIterator<Item = Extent> + ExactSizeIterator + Clone {
        (0..self.len()).map(move |index| self.at(index))
    }

    /// Their sum, which is unknown if one of them is, or an error if it is too large for an extent.
    pub fn total(self) -> Result<Extent> {
        self.sum.map_or_else(|| self.iter().try_fold(Extent::from(0), Extent::plus), |sum| Ok(sum.into()))
    }

    /// The counts as numbers, with -1 for unknown.
    #[inline]
    pub fn as_slice(self) -> &'a [i64] {
        self.values
    }
}

impl std::fmt::Debug for Counts<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

/// The sum of `values`, if none is negative and all are far too small for it to overflow. The loop is vectorised.
fn plain_sum(values: &[i64]) -> Option<usize> {
    let add = |(sum, bits): (u64, u64), &count: &i64| (sum.wrapping_add(count as u64), bits | count as u64);
    let (sum, bits) = values.iter().fold((0, 0), add);
    isize::try_from(bits).ok()?.checked_mul(values.len() as isize).map(|_| sum as usize)
}

#[inline]
fn check_count(index: usize, value: i64) -> Result<()> {
    ensure!(value >= 0, Argument, "entry {} is {}, but a count must not be negative", { index }, { value });
    Ok(())
}

/// Calls `body` with `args` in which all that the host must read has been brought there.
#[inline(always)]
pub(super) fn with_host_values<R>(
    params: &[Param],
    args: &[Arg<'_>],
    body: impl FnOnce(&[Arg<'_>]) -> Result<R>,
) -> Result<R> {
    #[cold]
    #[inline(never)]
    fn after_fetching<R>(params: &[Param], args: &[Arg<'_>], body: impl FnOnce(&[Arg<'_>]) -> Result<R>) -> Result<R> {
        body(&Fetched::new(params, args)?.substitute(args))
    }

    for (param, arg) in params.iter().zip(args) {
        if needs_fetch(param, arg) {
            return after_fetching(params, args, body);
        }
    }
    body(args)
}

#[inline(always)]
fn needs_fetch(param: &Param, arg: &Arg<'_>) -> bool {
    match (param.kind, arg) {
        (ParamKind::Counts, Arg::Tensor(_) | Arg::Meta(_) | Arg::List(_)) => true,
        (ParamKind::HostRead, Arg::Tensor(tensor)) => !tensor.device().is_host(),
        _ => false,
    }
}

/// Marks an unknown count.
const UNKNOWN: i64 = -1;

/// The most counts in a tensor that is broadcast or has no data, and so can claim any length at no cost.
const MOST_CLAIMED: usize = 1 << 20;

#[derive(Default)]
struct Fetched {
    counts: SmallVec<i64, 16>,
    /// Each replaced argument's position, and what replaces it.
    replacements: SmallVec<(usize, Replacement), 2>,
}

enum Replacement {
    Counts { at: Range<usize>, partial: bool },
    Tensor(Tensor),
}

/// A tensor of counts, and where they go in [`Fetched::counts`].
type Source<'a> = (&'a TensorRef<'a>, usize);

impl Fetched {
    #[cold]
    fn new(params: &[Param], args: &[Arg<'_>]) -> Result<Self> {
        let mut fetched = Self::default();
        let mut sources = Dims::new();
        for (index, (param, &arg)) in
            params.iter().zip(args).enumerate().filter(|(_, (param, arg))| needs_fetch(param, arg))
        {
            let replacement = match (param.kind, arg) {
                (ParamKind::HostRead, Arg::Tensor(tensor)) => {
                    tensor.to_device(Device::cpu_ref()?).map(Replacement::Tensor)
                }
                _ => fetched.reserve(arg, &mut sources),
            };
            fetched.replacements.push((index, replacement.map_err(|error| error.for_argument(param.name))?));
        }
        fetched.read(&sources)?;
        for (index, replacement) in &fetched.replacements {
            if let Replacement::Counts { at, .. } = replacement {
                let read = sources.iter().filter(|(_, start)| at.contains(start));
                read.flat_map(|(tensor, start)| *start..start + tensor.numel())
                    .try_for_each(|slot| check_count(slot - at.start, fetched.counts[slot]))
                    .map_err(|error| error.for_argument(params[*index].name))?;
            }
        }
        Ok(fetched)
    }

    /// Checks one argument, and makes room for its counts.
    fn reserve<'a>(&mut self, arg: Arg<'a>, sources: &mut Dims<Source<'a>>) -> Result<Replacement> {
        let start = self.counts.len();
        let (entries, in_list) = if let Arg::List(entries) = arg { (entries, true) } else { (&[arg][..], false) };
        for (index, &entry) in entries.iter().enumerate() {
            if let Arg::Scalar(Scalar::Int(count)) = entry {
                check_count(index, count)?;
                self.counts.push(count);
                continue;
            }
            let len = counts_in(entry, in_list)
                .map_err(|error| if in_list { error.context(format_args!("entry {index}")) } else { error })?;
            if let Arg::Tensor(tensor) = entry {
                sources.push((tensor, self.counts.len()));
            }
            self.counts.extend(std::iter::repeat_n(UNKNOWN, len));
        }
        let partial = entries.iter().any(|entry| matches!(entry, Arg::Meta(_)));
        Ok(Replacement::Counts { at: start..self.counts.len(), partial })
    }

    /// Counts on one device are gathered there first, so that the host waits for it once.
    fn read(&mut self, sources: &[Source<'_>]) -> Result<()> {
        for (index, &(tensor, start)) in sources.iter().enumerate() {
            let device = tensor.device();
            let is_here = |source: &&Source<'_>| source.0.device() == device;
            if device.is_host() {
                tensor.read_cast_at(0, &mut self.counts[start..][..tensor.numel()])?;
            } else if !sources[..index].iter().any(|source| is_here(&source)) {
                self.read_together(device, &sources.iter().filter(is_here).copied().collect::<Vec<_>>())?;
            }
        }
        Ok(())
    }

    fn read_together(&mut self, device: &Device, sources: &[Source<'_>]) -> Result<()> {
        let sizes: Vec<usize> = sources.iter().map(|(tensor, _)| tensor.numel()).collect();
        // A device may store i32 and not i64.
        let dtype = sources.iter().map(|(tensor, _)| tensor.dtype()).max().unwrap_or(DType::I64);
        // SAFETY: the parts cover the tensor, and each is written.
        let gathered = unsafe {
            Tensor::build([sizes.iter().sum()], dtype, device, |all| {
                let mut parts = all.split(0, &sizes)?.into_iter().zip(sources);
                parts.try_for_each(|(part, (tensor, _))| part.reshape_view(tensor.shape())?.cast_from(tensor))
            })?
        };
        let on_host = gathered.to_device(Device::cpu_ref()?)?;
        for (part, &(_, start)) in on_host.split(0, &sizes)?.iter().zip(sources) {
            part.read_cast_at(0, &mut self.counts[start..][..part.numel()])?;
        }
        Ok(())
    }

    #[cold]
    fn substitute<'a>(&'a self, args: &[Arg<'a>]) -> Dims<Arg<'a>> {
        let mut args: Dims<_> = args.iter().copied().collect();
        for (index, replacement) in &self.replacements {
            args[*index] = match replacement {
                Replacement::Counts { at, partial: false } => Arg::Ints(&self.counts[at.clone()]),
                Replacement::Counts { at, partial: true } => Arg::PartialCounts(&self.counts[at.clone()]),
                Replacement::Tensor(tensor) => Arg::Tensor(tensor.as_tensor()),
            };
        }
        args
    }
}

/// How many counts a tensor holds.
fn counts_in(entry: Arg<'_>, in_list: bool) -> Result<usize> {
    let Ok(meta) = <&Meta>::hold(&entry) else { bail!(Argument, "expected an integer or a tensor, got {entry}") };
    ensure!(matches!(meta.dtype(), DType::I32 | DType::I64), DType, "a tensor of counts is i32 or i64, got {meta}");
    let numel = meta.numel()?;
    if in_list {
        ensure!(numel.admits(1usize), Shape, "a tensor in a list of counts has one element, got {meta}");
        return Ok(1);
    }
    ensure!(meta.rank() <= 1, Shape, "a tensor of counts has rank 1, got {meta}");
    let is_stored = matches!(entry, Arg::Tensor(tensor) if tensor.is_allocated() && !tensor.layout().may_overlap());
    match numel.get() {
        Some(len) if len <= MOST_CLAIMED || is_stored => Ok(len),
        Some(_) => {
            bail!(Overflow, "{meta} is above the limit of {MOST_CLAIMED} counts for a tensor that does not store each")
        }
        None => bail!(Shape, "the number of counts must be known, got {meta}"),
    }
}
