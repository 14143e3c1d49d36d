//! Which streams have used a block, so that those in conflict can be put in order.
//!
//! An event is recorded only when a second stream comes, and so covers all that the first has queued
//! by then. While one stream has a block to itself, a use costs two atomic loads.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use axten_tensor_core::Result;

use crate::{Stream, lock};

/// What a piece of work does with some memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    /// It only reads.
    Read,
    /// It writes, and may read.
    Write,
}

pub(crate) struct Order {
    /// The stream that is the only user and has written, or 0. Nothing it does changes `users`.
    sole: AtomicUsize,
    /// Never empty.
    users: Mutex<Vec<User>>,
}

struct User {
    stream: Stream,
    wrote: bool,
    /// Whether it has waited for every write of the others.
    current: bool,
}

impl Order {
    /// For memory that is ready in the order of `stream`.
    pub fn new(stream: Stream) -> Self {
        Self { sole: stream.id().into(), users: vec![User { stream, wrote: true, current: true }].into() }
    }

    /// Makes `stream` wait for the uses that conflict with the one that it is about to queue.
    #[inline]
    pub fn before(&self, stream: &Stream, access: Access) -> Result<()> {
        if self.sole.load(SeqCst) == stream.id() { Ok(()) } else { self.join(stream, access) }
    }

    /// Notes a use that is now queued. Another thread may have come since [`before`](Self::before),
    /// to write another part, and the event that it recorded on `stream` was then too early.
    #[inline]
    pub fn after(&self, stream: &Stream, access: Access) {
        if self.sole.load(SeqCst) != stream.id() {
            self.note(&mut lock(&self.users), stream, access);
        }
    }

    fn join(&self, stream: &Stream, access: Access) -> Result<()> {
        // It outlives the lock, since dropping a stream runs its owner's code.
        let _superseded: Vec<User>;
        let mut users = lock(&self.users);
        self.sole.store(0, SeqCst);
        if access == Access::Write {
            users.iter().try_for_each(|user| stream.wait_for(&user.stream))?;
            _superseded = std::mem::take(&mut *users);
        } else if !users.iter().any(|user| user.stream == *stream && user.current) {
            users.iter().filter(|user| user.wrote).try_for_each(|user| stream.wait_for(&user.stream))?;
        }
        self.note(&mut users, stream, access).current = true;
        Ok(())
    }

    fn note<'a>(&self, users: &'a mut Vec<User>, stream: &Stream, access: Access) -> &'a mut User {
        let own = users.iter().position(|user| user.stream == *stream).unwrap_or_else(|| {
            users.push(User { stream: stream.clone(), wrote: false, current: false });
            users.len() - 1
        });
        if access == Access::Write {
            users.iter_mut().for_each(|user| user.current &= user.stream == *stream);
            users[own].wrote = true;
        }
        self.sole.store(if users.len() == 1 && users[own].wrote { stream.id() } else { 0 }, SeqCst);
        &mut users[own]
    }

    pub fn users(&self) -> Vec<Stream> {
        lock(&self.users).iter().map(|user| user.stream.clone()).collect()
    }

    /// The users, of a block that will have no more.
    pub fn take_users(&mut self) -> Vec<Stream> {
        std::mem::take(&mut *lock(&self.users)).into_iter().map(|user| user.stream).collect()
    }
}
