//! Reading elements straight into a new tensor's memory.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::mem::MaybeUninit;

use axten_tensor_core::{DType, DTypeClass, Device, Error, Layout, Result, Tensor, WriteOnly, error};

/// A piece of this size is still in the cache when it is decoded. It is a multiple of every element's size.
const PIECE: usize = 256 << 10;

/// A stream of unknown length must deliver one part in so many before the whole is allocated.
const EARNEST: usize = 16;

/// Elements in row-major order, as a header describes them.
pub struct Stored<'a> {
    pub shape: &'a [usize],
    pub dtype: DType,
    /// Whether their byte order is the opposite of this machine's.
    pub swapped: bool,
}

impl Stored<'_> {
    /// Reads them from the file's position, and no further.
    pub fn read_file(&self, mut file: &File) -> Result<Tensor> {
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return self.read(&mut file);
        }
        let left = metadata.len().saturating_sub(io::Seek::stream_position(&mut file)?);
        if left < self.bytes()? as u64 {
            return Err(self.truncated(left as usize));
        }
        #[cfg(unix)]
        let mut fill = |piece: &mut [MaybeUninit<u8>]| {
            count_filled(piece.len(), |done| Ok(rustix::io::read(file, &mut piece[done..])?.0.len()))
        };
        #[cfg(not(unix))]
        let mut fill = |piece: &mut [MaybeUninit<u8>]| fill_from(&mut |into| file.read(into), piece);
        // SAFETY: `fill` counts only bytes that it has written.
        unsafe { self.build(&mut fill) }
    }

    /// Reads them from a stream that may hold less than the header claims, and no further.
    pub fn read(&self, reader: &mut dyn Read) -> Result<Tensor> {
        let wanted = self.bytes()? / EARNEST;
        let mut early = Cursor::new(Vec::new());
        let arrived = reader.take(wanted as u64).read_to_end(early.get_mut())?;
        if arrived < wanted {
            return Err(self.truncated(arrived));
        }
        let mut next = |into: &mut [u8]| match early.read(into)? {
            0 => {
                // Freed before the rest of the tensor is touched, it adds nothing to the peak.
                early = Cursor::default();
                reader.read(into)
            }
            count => Ok(count),
        };
        // SAFETY: `fill_from` initialises the whole piece.
        unsafe { self.build(&mut |piece| fill_from(&mut next, piece)) }
    }

    /// # Safety
    ///
    /// If `fill` returns the length of its piece or more, it has initialised all of it.
    unsafe fn build(&self, fill: &mut dyn FnMut(&mut [MaybeUninit<u8>]) -> io::Result<usize>) -> Result<Tensor> {
        let bytes = self.bytes()?;
        let write = |all: WriteOnly<'_>| {
            // SAFETY: a new tensor on the CPU is `bytes` of contiguous host memory, which nothing else reaches.
            let all = unsafe { std::slice::from_raw_parts_mut(all.data_ptr()?.as_ptr().cast(), bytes) };
            for (index, piece) in all.chunks_mut(PIECE).enumerate() {
                let filled = fill(piece)?;
                if filled < piece.len() {
                    return Err(self.truncated(index * PIECE + filled));
                }
                // SAFETY: the caller promises it.
                self.decode(unsafe { piece.assume_init_mut() });
            }
            Ok(())
        };
        // SAFETY: `write` fills every byte, and `decode` leaves each element valid.
        unsafe { Tensor::build(self.shape, self.dtype, &Device::cpu()?, write) }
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
