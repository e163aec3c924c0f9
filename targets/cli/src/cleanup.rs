//! Processes and folders that must not outlast the command, however it ends.
//!
//! A signal or a lack of memory ends the command without running destructors. So each process and
//! folder is owned by one list, which those endings empty first.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command, ExitStatus};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fs, io, mem};

struct Leftovers {
    /// By process id.
    processes: BTreeMap<u32, Child>,
    folders: Vec<PathBuf>,
}

static LEFTOVERS: Mutex<Leftovers> =
    Mutex::new(Leftovers { processes: BTreeMap::new(), folders: Vec::new() });

fn leftovers() -> MutexGuard<'static, Leftovers> {
    #[cfg(unix)]
    signals::wait_if_ending();
    LEFTOVERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// As [`leftovers`], to add one.
fn watched_leftovers() -> io::Result<MutexGuard<'static, Leftovers>> {
    let list = leftovers();
    #[cfg(unix)]
    signals::watch()?;
    Ok(list)
}

/// Empties the list and keeps it locked, so that the other threads start nothing more.
fn clear(mut list: MutexGuard<'_, Leftovers>) {
    list.processes.values_mut().for_each(stop);
    list.folders.iter().for_each(|folder| _ = fs::remove_dir_all(folder));
    mem::forget(list);
}

/// Cleans up before the command exits at once. It does nothing if the list is in use, as it may be
/// by this very thread.
pub fn before_sudden_exit() {
    if let Ok(list) = LEFTOVERS.try_lock() {
        clear(list);
    }
}

fn stop(child: &mut Child) {
    // Both fail only if the process has already gone.
    _ = child.kill();
    _ = child.wait();
}

/// A child process, with those of its standard streams that are pipes. Dropping it ends the process.
pub struct Process {
    id: u32,
    pub stdin: Option<ChildStdin>,
    pub stdout: Option<ChildStdout>,
    pub stderr: Option<ChildStderr>,
}

impl Process {
    /// On Linux, the process also ends when the calling thread does.
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        end_with_parent(command);
        let mut list = watched_leftovers()?;
        let mut child = command.spawn()?;
        let (stdin, stdout, stderr) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let id = child.id();
        list.processes.insert(id, child);
        Ok(Self { id, stdin, stdout, stderr })
    }

    /// The exit status, for a caller who has read one of the process's streams to its end.
    pub fn status(self) -> io::Result<ExitStatus> {
        let child = leftovers().processes.remove(&self.id);
        child.expect("only its owner takes a process off the list").wait()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        leftovers().processes.remove(&self.id).iter_mut().for_each(stop);
    }
}

/// Has the kernel end the child, since the command itself gets no notice of `SIGKILL`.
#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "only the child can ask for this")]
fn end_with_parent(command: &mut Command) {
    use rustix::process::{Signal, set_parent_process_death_signal};
    use std::os::unix::process::CommandExt;
    // SAFETY: the closure makes one system call, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) };
}

/// Closes `folder` to other accounts. On Windows, the user's own folders are closed already.
#[cfg_attr(not(unix), allow(unused_variables))]
pub fn make_private(folder: &Path) -> io::Result<()> {
    #[cfg(unix)]
    fs::set_permissions(folder, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
    Ok(())
}

/// A folder for the user's models and tensors, which no other account can read. Dropping it removes
/// it.
pub struct PrivateFolder(PathBuf);

impl PrivateFolder {
    /// A new one among the system's temporary files.
    pub fn temporary() -> io::Result<Self> {
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        Self::create(|| Ok(builder.prefix("rushlight").tempdir()?.keep()))
    }

    /// A new one at `path`, whose parent is private.
    pub fn at(path: PathBuf) -> io::Result<Self> {
        Self::create(|| fs::create_dir(&path).map(|()| path))
    }

    fn create(create: impl FnOnce() -> io::Result<PathBuf>) -> io::Result<Self> {
        let mut list = watched_leftovers()?;
        let path = create()?;
        list.folders.push(path.clone());
        Ok(Self(path))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for PrivateFolder {
    fn drop(&mut self) {
        let mut list = leftovers();
        _ = fs::remove_dir_all(&self.0);
        list.folders.retain(|folder| *folder != self.0);
    }
}

#[cfg(unix)]
mod signals {
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
    use std::sync::{Arc, LazyLock, PoisonError};
    use std::{io, thread};

    use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    use signal_hook::iterator::Signals;
    use signal_hook::low_level::emulate_default_handler;

    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    static HAS_ARRIVED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

    /// From now on, a signal that ends the command first clears the list.
    pub fn watch() -> io::Result<()> {
        if IS_WATCHING.swap(true, SeqCst) {
            return Ok(());
        }
        let ending = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];
        let mut signals = Signals::new(ending)?;
        thread::Builder::new().spawn(move || {
            if let Some(signal) = signals.forever().next() {
                super::clear(super::LEFTOVERS.lock().unwrap_or_else(PoisonError::into_inner));
                _ = emulate_default_handler(signal);
            }
        })?;
        for signal in ending {
            signal_hook::flag::register(signal, Arc::clone(&HAS_ARRIVED))?;
        }
        Ok(())
    }

    /// Leaves the ending to the signal's thread. Ctrl-C reaches QEMU too, which exits with 0, and
    /// that must not pass for the firmware's status.
    pub fn wait_if_ending() {
        while HAS_ARRIVED.load(SeqCst) {
            thread::park();
        }
    }
}
