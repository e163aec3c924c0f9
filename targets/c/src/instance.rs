//! From a program's bytes to a method that runs.

use core::ffi::{CStr, c_char, c_void};

use rushlight::{ErrorKind, Isa, Program, Step};

use crate::session::{Session, array, array_mut, store};
use crate::status::Failure;
use crate::{Instance, Status};

/// Verifies a .pte file, and makes `instance` refer to it, whatever the instance held before.
/// The file is aligned to RUSHLIGHT_ALIGNMENT, and stays unchanged while the instance is used.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rushlight_open(
    instance: *mut Instance,
    program: *const c_void,
    size: usize,
) -> Status {
    // SAFETY: the caller vouches for both pointers, and for the file's life.
    unsafe {
        Session::start(instance);
        Session::with(instance, |session| {
            session.program = Some(Program::parse(array(program.cast(), size)?)?);
            Ok(())
        })
    }
}

/// Adds the .ptd file that holds the program's weights, on the same terms as the program.
/// Call it before rushlight_load.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rushlight_add_data(
    instance: *mut Instance,
    data: *const c_void,
    size: usize,
) -> Status {
    // SAFETY: the caller vouches for both pointers, and for the file's life.
    unsafe {
        Session::with(instance, |session| {
            let program = session.program.ok_or(Failure::NotOpen)?;
            session.program = Some(program.with_data(array(data.cast(), size)?)?);
            session.unload();
            Ok(())
        })
    }
}

/// Stores the exact size of the arena that the program needs. For the models that the library was
/// built for, rushlight_models.h has it as a constant.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rushlight_arena_size(instance: *mut Instance, size: *mut usize) -> Status {
    // SAFETY: the caller vouches for both pointers.
    unsafe {
        Session::with(instance, |session| {
            store(size, session.loader()?.requirements(Isa::NATIVE)?.total())
        })
    }
}

/// Checks every operator call, lays the program out in `arena`, and selects the method "forward" if
/// there is one. The arena is aligned to RUSHLIGHT_ALIGNMENT, and is the instance's from now on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rushlight_load(
    instance: *mut Instance,
    arena: *mut c_void,
    size: usize,
) -> Status {
    // SAFETY: the caller vouches for both pointers, and gives the arena up.
    unsafe { Session::with(instance, |session| session.load(array_mut(arena.cast(), size)?)) }
}

/// Selects the method that later calls refer to. State is kept; inputs and outputs are not.
/// After a failure, no method is selected.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rushlight_select(instance: *mut Instance, name: *const c_char) -> Status {
    // SAFETY: the caller vouches for both pointers, and for the name's terminator.
    unsafe {
        Session::with(instance, |session| {
            let name = (!name.is_null()).then(|| CStr::from_ptr(name)).ok_or(Failure::Null)?;
            session.select(name.to_str().map_err(|_| ErrorKind::NoSuchMethod)?)
        })
    }
}

/// Puts the program's state back to its initial value. Inputs and outputs are lost.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rushlight_reset(instance: *mut Instance) -> Status {
    // SAFETY: the caller vouches for the pointer.
    unsafe { Session::with(instance, |session| session.change(|loaded| Ok(loaded.reset()?))) }
}

/// Seeds the generator of random tensors, which starts at seed 0. Inputs and outputs are lost.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rushlight_seed(instance: *mut Instance, seed: u64) -> Status {
    let reseed = |session: &mut Session| {
        session.change(|loaded| {
            loaded.seed(seed);
            Ok(())
        })
    };
    // SAFETY: the caller vouches for the pointer.
    unsafe { Session::with(instance, reseed) }
}

/// Runs the method to its end. This consumes the inputs: set all of them before each execution.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rushlight_execute(instance: *mut Instance) -> Status {
    // SAFETY: the caller vouches for the pointer.
    unsafe { Session::with(instance, |session| Ok(session.method()?.execute().map(drop)?)) }
}

/// Runs one instruction, so that a watchdog can be fed between two, and stores whether the method
/// has ended. Setting an input abandons an execution that has not. If that had begun to write the
/// state, later executions fail until rushlight_reset.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rushlight_step(instance: *mut Instance, done: *mut bool) -> Status {
    // SAFETY: the caller vouches for both pointers.
    unsafe {
        Session::with(instance, |session| {
            store(done, false)?;
            store(done, session.method()?.step()? == Step::Done)
        })
    }
}
