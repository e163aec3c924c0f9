//! What lies in a C caller's `rushlight_instance`: an instance, and a method that borrows it.
//!
//! This is the one module that turns C's pointers into references. Its `'static` stands for the
//! caller's promise that the files and the arena outlive the instance's use.

use core::mem::MaybeUninit;
use core::slice;

use rushlight::{Loader, Method, Program};

use crate::selection::operators;
use crate::status::{Failure, RUSHLIGHT_OK, Result};
use crate::{Instance, Status};

type Loaded = rushlight::Instance<'static>;

/// No reference to the whole is ever made, since `session.method` borrows `loaded`.
#[repr(C)]
struct Storage {
    /// This struct's address when it was opened, which tells one that is zeroed or has moved.
    home: *const Storage,
    session: Session,
    loaded: MaybeUninit<Loaded>,
}

const _: () = assert!(
    size_of::<Storage>() <= size_of::<Instance>()
        && align_of::<Storage>() <= align_of::<Instance>(),
    "raise RUSHLIGHT_INSTANCE_WORDS in targets/c/src/handle.rs"
);

/// How far the caller has got, and what last went wrong.
pub struct Session {
    pub program: Option<Program<'static>>,
    pub failure: Option<Failure>,
    place: *mut Loaded,
    /// Whether `place` is initialized.
    is_loaded: bool,
    method: Option<Method<'static, 'static>>,
}

impl Session {
    /// Starts afresh in `instance`, whatever it holds. It is null or valid for writes.
    pub unsafe fn start(instance: *mut Instance) {
        let home = instance.cast::<Storage>();
        if !home.is_null() {
            // SAFETY: an `Instance` has the size and alignment of a `Storage`.
            unsafe {
                let place = (&raw mut (*home).loaded).cast();
                let session =
                    Self { program: None, failure: None, place, is_loaded: false, method: None };
                (&raw mut (*home).session).write(session);
                (*home).home = home;
            }
        }
    }

    /// The session that was started in `instance`, which is null or valid for reads.
    pub unsafe fn find(instance: *const Instance) -> Result<*mut Self> {
        let home = instance.cast::<Storage>().cast_mut();
        if home.is_null() {
            return Err(Failure::Null);
        }
        // SAFETY: an `Instance` has the size and alignment of a `Storage`.
        unsafe {
            ((*home).home == home).then_some(&raw mut (*home).session).ok_or(Failure::NotOpen)
        }
    }

    /// Calls `action`, and keeps its failure. `instance` is null, or the caller's alone.
    #[inline(always)]
    pub unsafe fn with(
        instance: *mut Instance,
        action: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Status {
        // SAFETY: the caller vouches for the pointer, and `start` wrote the session that is found.
        let session = match unsafe { Self::find(instance).map(|session| &mut *session) } {
            Ok(session) => session,
            Err(failure) => return failure.status(),
        };
        action(session).map_or_else(|failure| session.fail(failure), |()| RUSHLIGHT_OK)
    }

    #[inline(never)]
    fn fail(&mut self, failure: Failure) -> Status {
        self.failure.insert(failure).status()
    }

    pub fn loader(&self) -> Result<Loader<'static>> {
        Ok(Loader::new(self.program.ok_or(Failure::NotOpen)?, operators()))
    }

    /// Lets go of the arena.
    pub fn unload(&mut self) {
        (self.method, self.is_loaded) = (None, false);
    }

    /// Lays the program out in `arena`, and selects `forward` if there is one.
    pub fn load(&mut self, arena: &'static mut [u8]) -> Result<()> {
        self.unload();
        let loaded = self.loader()?.load(arena)?;
        // SAFETY: `place` lies in the caller's struct, and no method borrows it.
        unsafe { self.place.write(loaded) };
        self.is_loaded = true;
        self.method = self.take_instance()?.method("forward").ok();
        Ok(())
    }

    pub fn select(&mut self, name: &str) -> Result<()> {
        self.method = Some(self.take_instance()?.method(name)?);
        Ok(())
    }

    /// Calls `change` on the instance, and selects the same method again.
    pub fn change(&mut self, change: impl FnOnce(&mut Loaded) -> Result<()>) -> Result<()> {
        let selected = self.method.as_ref().map(|method| method.info().name());
        change(self.take_instance()?)?;
        selected.map_or(Ok(()), |name| self.select(name))
    }

    pub fn method(&mut self) -> Result<&mut Method<'static, 'static>> {
        let failure = if self.is_loaded { Failure::NoMethod } else { Failure::NotLoaded };
        self.method.as_mut().ok_or(failure)
    }

    /// Ends the method's borrow. Only `self.method` may keep what is borrowed from the result.
    fn take_instance(&mut self) -> Result<&'static mut Loaded> {
        self.method = None;
        // SAFETY: `place` is initialized, and its only borrower is gone.
        self.is_loaded.then(|| unsafe { &mut *self.place }).ok_or(Failure::NotLoaded)
    }
}

/// C's array of `len` items, which is valid for `'a`. An empty one may be null.
pub unsafe fn array<'a, T>(start: *const T, len: usize) -> Result<&'a [T]> {
    match start.is_null() {
        true => (len == 0).then_some(&[][..]).ok_or(Failure::Null),
        // SAFETY: the caller vouches for a pointer that is not null.
        false => Ok(unsafe { slice::from_raw_parts(start, len) }),
    }
}

/// As [`array`], for an array that nothing else uses during `'a`.
pub unsafe fn array_mut<'a, T>(start: *mut T, len: usize) -> Result<&'a mut [T]> {
    match start.is_null() {
        true => (len == 0).then_some(&mut [][..]).ok_or(Failure::Null),
        // SAFETY: the caller vouches for a pointer that is not null.
        false => Ok(unsafe { slice::from_raw_parts_mut(start, len) }),
    }
}

/// Stores a result for C at `place`, which is null or valid for writes.
pub unsafe fn store<T>(place: *mut T, value: T) -> Result<()> {
    // SAFETY: the caller vouches for a pointer that is not null.
    (!place.is_null()).then(|| unsafe { place.write(value) }).ok_or(Failure::Null)
}
