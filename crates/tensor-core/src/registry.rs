//! An index by name over what is registered at link time or later.

use std::collections::BTreeMap;
use std::panic::Location;
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock};

use crate::{BackendInfo, Error, Kernel, Op, Result, error};

/// What the registration macros submit.
#[doc(hidden)]
#[derive(Debug)]
pub struct Linked<T: 'static>(pub &'static T);

inventory::collect!(Linked<BackendInfo>);
inventory::collect!(Linked<Op>);
inventory::collect!(Linked<Kernel>);

/// Everything of one type that is linked, in no particular order.
pub(crate) fn linked<T>() -> impl Iterator<Item = &'static T>
where
    Linked<T>: inventory::Collect,
{
    inventory::iter::<Linked<T>>.into_iter().map(|linked| linked.0)
}

pub(crate) trait Entry: 'static {
    /// What messages call it.
    const KIND: &str;

    fn name(&self) -> &'static str;

    fn location(&self) -> &'static Location<'static>;
}

/// Link-time registration cannot fail, so a name keeps all its claimants and looking it up does.
pub(crate) struct Registry<T: 'static>(RwLock<BTreeMap<&'static str, Vec<&'static T>>>);

impl<T: Entry> Registry<T> {
    pub fn linked() -> Self
    where
        Linked<T>: inventory::Collect,
    {
        let mut names = BTreeMap::<_, Vec<_>>::new();
        for entry in linked::<T>() {
            names.entry(entry.name()).or_default().push(entry);
        }
        Self(RwLock::new(names))
    }

    pub fn find(&self, name: &str) -> Result<Option<&'static T>> {
        match self.0.read().unwrap_or_else(PoisonError::into_inner).get(name).map(Vec::as_slice) {
            Some(&[first, second, ..]) => Err(clash(first, second)),
            found => Ok(found.and_then(|entries| entries.first().copied())),
        }
    }

    pub fn all(&self) -> Vec<&'static T> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).values().flatten().copied().collect()
    }

    /// Inserting the same entry again does nothing.
    pub fn insert(&self, entry: &'static T) -> Result<()> {
        let mut names = self.0.write().unwrap_or_else(PoisonError::into_inner);
        let first = names.entry(entry.name()).or_insert_with(|| vec![entry])[0];
        if std::ptr::eq(first, entry) { Ok(()) } else { Err(clash(first, entry)) }
    }
}

fn clash<T: Entry>(first: &T, second: &T) -> Error {
    registered_twice(format_args!("{} `{}`", T::KIND, first.name()), first.location(), second.location())
}

#[cold]
pub(crate) fn registered_twice(what: impl std::fmt::Display, first: &Location<'_>, second: &Location<'_>) -> Error {
    error!(Registry, "{what} is registered twice: at {first} and at {second}")
}

/// Locks a mutex whose contents stay valid if a holder panics.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
