//! A stretch of one axis of an output, and the indices of the source that fill it.

use std::ops::Range;

/// What a span is filled from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    /// The input at this position.
    Input(usize),
    /// The constant.
    Value,
}

/// For each `time < times` and `i < len`, index `start + time * pitch + i` of the output is index
/// `from + time * hop + i * step` of the source. `pitch` is at least `len`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub source: Source,
    pub start: usize,
    pub from: usize,
    pub len: usize,
    pub step: isize,
    pub times: usize,
    pub pitch: usize,
    pub hop: isize,
}

impl Span {
    /// `len` indices from `start`, which read the first input from `from` in steps of `step`.
    pub fn new(start: usize, len: usize, from: usize, step: isize) -> Self {
        Self { source: Source::Input(0), start, from, len, step, times: 1, pitch: len, hop: 0 }
    }

    /// The same indices on both sides.
    pub fn unmoved(range: &Range<usize>) -> Self {
        Self::new(range.start, range.len(), range.start, 1)
    }

    pub fn is_empty(self) -> bool {
        self.len == 0 || self.times == 0
    }

    /// Each of its times as a span of its own, or all as one if they are single indices side by side.
    #[cfg(feature = "cpu")]
    pub fn stretches(self) -> impl ExactSizeIterator<Item = Self> {
        let flat = if self.pitch == 1 && self.times > 1 {
            Self { len: self.times, step: self.hop, times: 1, ..self }
        } else {
            self
        };
        (0..flat.times).map(move |time| flat.part(time..time + 1, 0..flat.len))
    }

    /// Just those of its times that may have a part in `range`.
    #[cfg(feature = "cpu")]
    #[inline]
    pub fn with_times_near(self, range: &Range<usize>) -> Self {
        if self.times == 1 {
            return self;
        }
        let [low, high] = [range.start, range.end].map(|at| at.saturating_sub(self.start));
        let end = high.div_ceil(self.pitch).min(self.times);
        self.part((low / self.pitch).min(end)..end, 0..self.len)
    }

    /// The index after its last. It is not empty.
    fn end(self) -> usize {
        self.start + (self.times - 1) * self.pitch + self.len
    }

    /// Its parts that lie in `range`: the end of one time, whole times, and the start of another.
    pub fn within(self, range: &Range<usize>) -> impl Iterator<Item = Self> + use<> {
        let nothing = Self { times: 0, ..self };
        let parts = if self.is_empty() || range.start <= self.start && self.end() <= range.end {
            [self, nothing, nothing]
        } else {
            let [low, high] = [range.start, range.end.min(self.end())].map(|at| at.saturating_sub(self.start));
            let first = low.div_ceil(self.pitch);
            let end = ((high + (self.pitch - self.len)) / self.pitch).max(first);
            let partial = |time: usize| {
                let [low, high] = [low, high].map(|at| at.saturating_sub(time * self.pitch).min(self.len));
                self.part(time..time + 1, low..high)
            };
            [first.checked_sub(1).map_or(nothing, partial), self.part(first..end, 0..self.len), partial(end)]
        };
        parts.into_iter().filter(|part| !part.is_empty())
    }

    /// An empty part may lie anywhere, so this wraps.
    fn part(self, times: Range<usize>, indices: Range<usize>) -> Self {
        let (time, index) = (times.start as isize, indices.start as isize);
        Self {
            start: self.start.wrapping_add(times.start * self.pitch).wrapping_add(indices.start),
            from: self.from.wrapping_add_signed(time.wrapping_mul(self.hop).wrapping_add(index * self.step)),
            len: indices.len(),
            times: times.len(),
            ..self
        }
    }

    /// This span as part of a pattern that has `period` indices and repeats for ever, with one of its
    /// beginnings at index `origin`: its parts among the first `extent` indices.
    pub fn periodic(self, period: usize, origin: usize, extent: usize) -> impl Iterator<Item = Self> {
        let phase = (period - origin % period) % period;
        let endless = Self { times: (phase + extent).div_ceil(period), pitch: period, ..self };
        endless.within(&(phase..phase + extent)).map(move |part| Self { start: part.start - phase, ..part })
    }
}

/// Those of one cut's `spans` that may have a part in `range`.
#[cfg(feature = "cpu")]
pub(super) fn near<'a>(spans: &'a [Span], range: &Range<usize>) -> &'a [Span] {
    let first = spans.partition_point(|span| span.start <= range.start).saturating_sub(2);
    &spans[first..spans.partition_point(|span| span.start < range.end)]
}

/// Spans that read `positions` in turn, one for each run of them with a constant step.
pub(crate) fn runs(positions: impl Iterator<Item = usize>) -> impl Iterator<Item = Span> {
    let mut positions = positions.enumerate().peekable();
    std::iter::from_fn(move || {
        let (start, from) = positions.next()?;
        let step = positions.peek().map_or(1, |&(_, next)| next as isize - from as isize);
        let (mut last, mut len) = (from, 1);
        while let Some((_, next)) = positions.next_if(|&(_, next)| next as isize - last as isize == step) {
            (last, len) = (next, len + 1);
        }
        Some(Span::new(start, len, from, step))
    })
}
