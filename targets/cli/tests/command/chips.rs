//! Runs through a GDB server, with QEMU's STM32F405 as the chip.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::Stdio;
use std::thread;

use crate::folder::{Folder, hungry};
use crate::servers::Stub;

const CHIP: &str = "--chip STM32F405RGTx --gdb";
/// SysTick's ticks in one of QEMU's nanoseconds, at 168 MHz.
const TICK_RATE: f64 = 0.168;

fn with_digits() -> Folder {
    let folder = Folder::new();
    folder.copy("examples/digits/digits_int8.bpte");
    folder
}

#[test]
fn a_chip_counts_the_time_that_its_instructions_take() {
    let folder = with_digits();
    let json = |arguments: &str| folder.rushlight(&format!("{arguments} --json"), 0).json();
    let emulated = &json("measure digits_int8.bpte --board m4")[0];
    // An instruction takes 2^shift nanoseconds. The slow run takes SysTick round more than once.
    for shift in [0, 10] {
        let _stub = Stub::start(&folder, &format!("-M netduinoplus2 -icount shift={shift}"));
        let expected =
            emulated["instructions"].as_f64().unwrap() * f64::from(1 << shift) * TICK_RATE;
        assert!(shift == 0 || expected > f64::from(1 << 24), "{expected}");
        let is_near = |cycles: &serde_json::Value, tolerance: f64| {
            (cycles.as_f64().unwrap() / expected - 1.0).abs() < tolerance
        };

        let measured = &json(&format!("measure digits_int8.bpte {CHIP} gdb.socket"))[0];
        assert!(is_near(&measured["cycles"], 0.002), "{measured}, not {expected}");
        assert_eq!(measured["counter"], "SysTick");
        assert_eq!(measured["ram_bytes"], emulated["ram_bytes"]);
        let profile = &json(&format!("profile digits_int8.bpte {CHIP} gdb.socket"))[0];
        assert!(is_near(&profile["total"]["cycles"], 0.03), "{}", profile["total"]);
    }
}

#[test]
#[ignore = "needs Renode"]
fn a_cycle_counter_is_used_where_the_core_has_one() {
    let folder = with_digits();
    folder.copy("targets/cli/tests/command/firmware/counter.resc");
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let mut renode = folder.command("renode", "--disable-gui --console --plain -e");
    renode.arg(format!("include @counter.resc; machine StartGdbServer {port}"));
    // It ends with its standard input.
    let mut renode = renode.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(renode.stdout.take().unwrap()).lines();
    assert!(log.any(|line| line.unwrap().contains("started on port")));
    thread::spawn(|| log.count());

    let figures = |flags: &str| {
        folder.rushlight(&format!("measure digits_int8.bpte --json {flags}"), 0).json().remove(0)
    };
    let (measured, emulated) =
        (figures(&format!("{CHIP} 127.0.0.1:{port}")), figures("--board m4"));
    renode.kill().and_then(|()| renode.wait()).unwrap();
    let ratio = measured["cycles"].as_f64().unwrap() / emulated["instructions"].as_f64().unwrap();
    assert!(measured["counter"] == "DWT" && (ratio - 1.0).abs() < 0.02, "{measured} {emulated}");
}

#[test]
fn a_probe_has_the_flash_erased_and_written_for_each_file_that_fits() {
    let folder = with_digits();
    folder.write("hungry.bpte", hungry(200_000).build_bundle());
    let stub = Stub::start(&folder, "-M netduinoplus2");
    let (address, probe) = stub.behind_a_probe();
    let files = "digits_int8.bpte hungry.bpte digits_int8.bpte";
    folder
        .rushlight(&format!("verify {files} {CHIP} {address}"), 2)
        .complains("and STM32F405RGTx has 126976 beside the stack")
        .says("2 passed, 1 failed");
    assert!(probe.join().unwrap() > 20_000);
}

#[test]
fn a_missing_server_and_a_wrong_core_are_named() {
    let folder = with_digits();
    let verify = format!("verify digits_int8.bpte {CHIP} gdb.socket");
    folder.rushlight(&verify, 2).complains("no GDB server answers at gdb.socket");
    folder
        .rushlight("verify digits_int8.bpte --chip RP2040 --gdb gdb.socket", 2)
        .complains("with `rushlight report --chip RP2040`");
    // An STM32F205 has the same memory, and a Cortex-M3.
    let _stub = Stub::start(&folder, "-M netduino2");
    folder.rushlight(&verify, 1).complains("the core lacks an instruction, so check --board");
}
