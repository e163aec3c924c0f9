//! However the command ends, it says why, and leaves no emulator running and no model lying about.

#![cfg(target_os = "linux")]

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, thread};

use rushlight_compiler::{DType, ProgramBuilder, Tensor};
use rustix::process::{Pid, Signal, kill_process};

use crate::folder::{Folder, Printed, cache, endless, floats, hungry, right_sum};

/// What `find` gives, as soon as it gives something.
#[track_caller]
fn eventually<T>(mut find: impl FnMut() -> Option<T>) -> T {
    for _ in 0..60_000 {
        match find() {
            Some(found) => return found,
            None => thread::sleep(Duration::from_millis(10)),
        }
    }
    panic!("it never happened")
}

fn is_private(folder: &Path) -> bool {
    fs::metadata(folder).unwrap().permissions().mode() & 0o077 == 0
}

#[test]
fn a_signal_ends_qemu_too() {
    for signal in [Signal::TERM, Signal::INT, Signal::HUP, Signal::KILL] {
        let folder = Folder::new();
        folder.write("endless.bpte", endless().build_bundle());
        folder.write("sum.bpte", right_sum().build_bundle());
        // This emulator would never notice by itself that the command has gone.
        let script = r#"[ "$2" = help ] && exec qemu-system-arm "$@"
            echo "$$ $PWD" >"$TMPDIR/starting" && mv "$TMPDIR/starting" "$TMPDIR/started"
            exec sleep 900"#;
        let mut command = folder.with_qemu(script, "verify endless.bpte sum.bpte --board m4");
        let mut command = command.env("TMPDIR", folder.path("")).spawn().unwrap();
        let started = eventually(|| fs::read_to_string(folder.path("started")).ok());
        let (qemu, its_folder) = started.trim_end().split_once(' ').unwrap();
        assert!(is_private(its_folder.as_ref()));

        kill_process(Pid::from_child(&command), signal).unwrap();
        assert_eq!(command.wait().unwrap().signal(), Some(signal.as_raw()));
        let has_ended = || {
            let status = fs::read_to_string(format!("/proc/{qemu}/status"));
            !status.is_ok_and(|status| !status.contains("zombie"))
        };
        match signal {
            Signal::KILL => eventually(|| has_ended().then_some(())),
            _ => assert!(has_ended() && !Path::new(its_folder).exists(), "{signal:?}"),
        }
    }
}

#[test]
fn a_lack_of_memory_is_named() {
    let folder = Folder::new();
    folder.write("hungry.bpte", hungry(500_000_000).build_bundle());
    fs::File::create(folder.path("large.pte")).unwrap().set_len(1 << 30).unwrap();
    for arguments in ["run hungry.bpte", "verify hungry.bpte", "inspect large.pte"] {
        let mut limited = folder.command("sh", "-c");
        limited.args([r#"ulimit -v 400000 && exec "$0" "$@""#, env!("CARGO_BIN_EXE_rushlight")]);
        let printed = Printed::by(limited.args(arguments.split(' ')), 2);
        assert!(!printed.complains("out of memory").error.contains("panic"));
    }
}

fn files_under(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(path) else { return vec![path.to_owned()] };
    entries.flatten().flat_map(|entry| files_under(&entry.path())).collect()
}

#[test]
fn the_cache_is_private_and_keeps_no_model() {
    let (folder, secret) = (Folder::new(), [0.123_456_7f32, 7_654.321, 0.000_246_8]);
    let mut program = ProgramBuilder::new();
    let forward = program.method("forward");
    let weights = Tensor::of(&[3], &secret);
    let out = forward.compute("aten::relu.out", &[&weights], Tensor::new(DType::F32, &[3]));
    forward.output(out);
    forward.case(&[], &[floats(&[3], &secret)]);
    folder.write("secret.bpte", program.build_bundle());
    let start = fs::metadata(folder.path("secret.bpte")).unwrap().modified().unwrap();
    folder.rushlight("firmware secret.bpte --board m4 -o image.elf", 0);
    folder.rushlight("library secret.bpte --board m4 -o .", 0);

    let secret: &[u8] = bytemuck::cast_slice(&secret);
    let is_new = |path: &Path| fs::metadata(path).is_ok_and(|it| it.modified().unwrap() >= start);
    let holds_secret = |path: &Path| {
        is_new(path) && fs::read(path).is_ok_and(|bytes| bytes.windows(12).any(|it| it == secret))
    };
    assert!(
        holds_secret(&folder.path("image.elf")) && holds_secret(&folder.path("librushlight.a"))
    );
    for path in files_under(&cache()) {
        assert!(!holds_secret(&path), "{path:?}");
        if is_new(&path) && path.ends_with("rushlight-last-use") {
            assert!(is_private(path.parent().unwrap()));
        }
    }
}
