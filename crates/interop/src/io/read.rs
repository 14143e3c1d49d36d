//! Reading elements straight into a new tensor's memory.

use std::fs::File;
use std::io::{self, Read};
use std::mem::MaybeUninit;

use axten_tensor_core::{DType, DTypeClass, Device, Error, Layout, Result, Tensor, WriteOnly, error};
use rayon::prelude::*;

/// A piece of this size is still in the cache when it is decoded. It is a multiple of every element's size.
const PIECE: usize = 256 << 10;

/// What one thread reads at a time: a huge page, so that no two threads fault in the same one.
const SHARE: usize = 2 << 20;

/// Fills a piece with the data from some offset on, and says how many bytes there were.
type Source<'a> = dyn FnMut(&mut [MaybeUninit<u8>], usize) -> io::Result<usize> + 'a;

/// Elements in row-major order, as a header describes them.
pub struct Stored<'a> {
    pub shape: &'a [usize],
    pub dtype: DType,
    /// Whether their byte order is the opposite of this machine's.
    pub swapped: bool,
}

impl Stored<'_> {
    /// Reads them from `start` bytes into a regular file, on the caller's rayon pool.
    pub fn read_at(&self, file: &File, start: u64) -> Result<Tensor> {
        self.check_fits(file.metadata()?.len().saturating_sub(start))?;
        let fill = |all: &mut [MaybeUninit<u8>]| {
            all.par_chunks_mut(SHARE).enumerate().try_for_each(|(index, share)| {
                // SAFETY: `fill_at` counts only bytes that it has written.
                unsafe { self.fill(share, index * SHARE, &mut |piece, at| fill_at(file, start + at as u64, piece)) }
            })
        };
        // SAFETY: the shares cover all of it.
        unsafe { self.build(fill) }
    }

    /// Reads them from a stream that may hold less than the header claims, and no further.
    #[cfg(feature = "npy")]
    pub fn read(&self, reader: &mut dyn Read) -> Result<Tensor> {
        /// The stream must deliver one part in so many before the whole is allocated.
        const EARNEST: usize = 16;

        let wanted = self.bytes()? / EARNEST;
        let mut early = io::Cursor::new(Vec::new());
        let arrived = reader.take(wanted as u64).read_to_end(early.get_mut())?;
        if arrived < wanted {
            return Err(self.truncated(arrived));
        }
        let mut next = |into: &mut [u8]| match early.read(into)? {
            0 => {
                // Freed before the rest of the tensor is touched, it adds nothing to the peak.
                early = io::Cursor::default();
                reader.read(into)
            }
            count => Ok(count),
        };
        // SAFETY: `fill_from` initialises the whole piece.
        unsafe { self.build(|all| self.fill(all, 0, &mut |piece, _| fill_from(&mut next, piece))) }
    }

    /// Copies them from the start of `bytes`, which may have any alignment.
    #[cfg(feature = "safetensors")]
    pub fn copy(&self, mut bytes: &[u8]) -> Result<Tensor> {
        self.check_fits(bytes.len() as u64)?;
        // SAFETY: `fill_from` initialises the whole piece.
        unsafe { self.build(|all| self.fill(all, 0, &mut |piece, _| fill_from(&mut |into| bytes.read(into), piece))) }
    }

    /// An error unless they take at most `available` bytes.
    pub fn check_fits(&self, available: u64) -> Result<()> {
        if available < self.bytes()? as u64 { Err(self.truncated(available as usize)) } else { Ok(()) }
    }

    /// # Safety
    ///
    /// If `fill` returns `Ok`, it has made every element valid.
    unsafe fn build(&self, fill: impl FnOnce(&mut [MaybeUninit<u8>]) -> Result<()>) -> Result<Tensor> {
        let bytes = self.bytes()?;
        let write = |all: WriteOnly<'_>| {
            // SAFETY: a new tensor on the CPU is `bytes` of contiguous host memory, which nothing else reaches.
            fill(unsafe { std::slice::from_raw_parts_mut(all.data_ptr()?.as_ptr().cast(), bytes) })
        };
        // SAFETY: the caller promises it.
        unsafe { Tensor::build(self.shape, self.dtype, &Device::cpu()?, write) }
    }

    /// Makes valid elements of all of `part`, which lies `start` bytes into the data.
    ///
    /// # Safety
    ///
    /// If `source` returns the length of its piece or more, it has initialised all of it.
    unsafe fn fill(&self, part: &mut [MaybeUninit<u8>], start: usize, source: &mut Source<'_>) -> Result<()> {
        for (piece, at) in part.chunks_mut(PIECE).zip((start..).step_by(PIECE)) {
            let filled = source(piece, at)?;
            if filled < piece.len() {
                return Err(self.truncated(at + filled));
            }
            // SAFETY: the caller promises it.
            self.decode(unsafe { piece.assume_init_mut() });
        }
        Ok(())
    }

    /// Makes valid elements in this machine's byte order of stored ones.
    fn decode(&self, piece: &mut [u8]) {
        let number = match self.dtype.class() {
            DTypeClass::Bool => return piece.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0)),
            _ if !self.swapped => return,
            DTypeClass::Complex => self.dtype.size() / 2,
            _ => self.dtype.size(),
        };
        match number {
            1 => {}
            2 => swap(piece, |bytes| u16::from_be_bytes(bytes).to_le_bytes()),
            4 => swap(piece, |bytes| u32::from_be_bytes(bytes).to_le_bytes()),
            8 => swap(piece, |bytes| u64::from_be_bytes(bytes).to_le_bytes()),
            _ => unreachable!("no dtype has numbers of {number} bytes"),
        }
    }

    fn bytes(&self) -> Result<usize> {
        Layout::contiguous(self.shape)?.bytes(self.dtype)
    }

    fn truncated(&self, found: usize) -> Error {
        let needed = self.shape.iter().product::<usize>() * self.dtype.size();
        error!(Format, "the data is truncated: the header claims {needed} bytes of {}, but {found} follow", self.dtype)
    }
}

fn swap<const N: usize>(piece: &mut [u8], swapped: impl Fn([u8; N]) -> [u8; N]) {
    piece.as_chunks_mut().0.iter_mut().for_each(|number| *number = swapped(*number));
}

#[cfg(unix)]
fn fill_at(file: &File, start: u64, piece: &mut [MaybeUninit<u8>]) -> io::Result<usize> {
    count_filled(piece.len(), |done| Ok(rustix::io::pread(file, &mut piece[done..], start + done as u64)?.0.len()))
}

#[cfg(not(unix))]
fn fill_at(mut file: &File, start: u64, piece: &mut [MaybeUninit<u8>]) -> io::Result<usize> {
    /// A file has one position, so threads take turns.
    static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _turn = TURN.lock();
    io::Seek::seek(&mut file, io::SeekFrom::Start(start))?;
    fill_from(&mut |into| file.read(into), piece)
}

/// A safe reader may look at its buffer, so the piece is cleared first, while it is in the cache.
fn fill_from(read: &mut dyn FnMut(&mut [u8]) -> io::Result<usize>, piece: &mut [MaybeUninit<u8>]) -> io::Result<usize> {
    piece.fill(MaybeUninit::new(0));
    // SAFETY: it has just been initialised.
    let piece = unsafe { piece.assume_init_mut() };
    count_filled(piece.len(), |done| read(&mut piece[done..]))
}

/// Calls `read` with the count so far, until that is `len` or the data ends.
fn count_filled(len: usize, mut read: impl FnMut(usize) -> io::Result<usize>) -> io::Result<usize> {
    let mut done = 0;
    while done < len {
        match read(done) {
            Ok(0) => break,
            Ok(count) => done += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(done)
}
