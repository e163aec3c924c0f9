//! The Raspberry Pi Pico and the ESP32, as their owners build for them.
//!
//! The ignored tests build each HAL, and need `scripts/setup-pico`. `scripts/test-boards` runs them.

use std::fs;
use std::process::Command;

use object::{Object, ObjectSection};

use crate::folder::{Folder, Printed, repository};
use crate::projects::{cargo, path_with_command, share_builds, with_tool};

const PICOTOOL: &str =
    r#"[ "$1 $2 $3 $4 $5" = "load --verify --execute -t elf" ] && cp "$6" ../flashed.elf"#;

/// A folder with the project `digits` for a chip.
fn new_project(chip: &str) -> Folder {
    let folder = Folder::new();
    folder.copy("examples/digits/digits_int8.pte").copy("examples/digits/digit_7.npy");
    let arguments =
        format!("new digits --model digits_int8.pte --input digit_7.npy --chip {chip} --checkout");
    Printed::by(folder.command(env!("CARGO_BIN_EXE_rushlight"), &arguments).arg(repository("")), 0);
    folder
}

/// Runs that project, with a `script` in the place of the `tool` that flashes it.
fn flash(folder: &Folder, tool: &str, script: &str) {
    let mut run = cargo(&folder.path("digits"), "run");
    assert_eq!(Printed::by(run.env("PATH", with_tool(folder, tool, script)), 0).error, "");
}

/// The address and the bytes of a section of `flashed.elf`.
fn section(folder: &Folder, name: &str) -> (u64, Vec<u8>) {
    let bytes = fs::read(folder.path("flashed.elf")).unwrap();
    let elf = object::File::parse(&*bytes).unwrap();
    let section = elf.section_by_name(name).unwrap();
    (section.address(), section.data().unwrap().to_vec())
}

/// What an emulated RP2040 prints with this image in its flash, up to a line that holds `last`.
fn boot(folder: &Folder, image: &str, last: &str) -> Printed {
    Printed::by(
        &mut folder.command("arm-none-eabi-objcopy", &format!("-O binary {image} flash.bin")),
        0,
    );
    let mut node = folder.command("node", "");
    node.args(["targets/cli/tests/command/firmware/pico.cjs", "target/pico"].map(repository));
    Printed::by(node.args(["flash.bin", last]), 0)
}

#[test]
fn a_chip_takes_only_its_own_kind_of_core() {
    let folder = Folder::new();
    folder.copy("examples/digits/digits_int8.pte");
    for (flags, cause) in [
        ("--chip RP2040 --board m4", "use --board m0plus"),
        ("--chip esp32s3 --board rv32", "use --board xtensa"),
        ("--board xtensa", "add --chip ESP32 or --chip ESP32-S3"),
        ("", "--board"),
    ] {
        folder.rushlight(&format!("new p --model digits_int8.pte {flags}"), 2).complains(cause);
    }
}

#[test]
#[ignore = "needs scripts/setup-pico"]
fn a_pico_boots_and_logs_over_usb() {
    let folder = new_project("RP2040");
    flash(&folder, "picotool", PICOTOOL);
    boot(&folder, "flashed.elf", "largest").says_in_order(&[
        "at 125 MHz",
        "0.99609375",
        "largest at index 7",
    ]);

    folder.copy("tests/fixtures/benchmark/mlperf_kws_int8io_m4.bpte");
    let mut report = folder.command(env!("CARGO_BIN_EXE_rushlight"), "report --chip Pico --atol 1");
    report.args(["mlperf_kws_int8io_m4.bpte", "digits_int8.pte", "--checkout"]).arg(repository(""));
    Printed::by(share_builds(report.env("PATH", with_tool(&folder, "picotool", PICOTOOL))), 0);
    let printed = boot(&folder, "flashed.elf", "passed");
    let line =
        printed.says("2 passed, 0 failed").out.lines().find(|it| it.contains("kws")).unwrap();
    let percent: u32 = line.split(',').nth(3).unwrap().parse().unwrap();
    assert!((85..=115).contains(&percent), "{line}");
}

#[test]
#[ignore = "needs scripts/setup-pico"]
fn pico_sdk_takes_a_model_for_either_chip() {
    let folder = Folder::new();
    let cmake = |arguments: &str| {
        let mut cmake: Command = folder.command("cmake", arguments);
        cmake
            .env("PATH", path_with_command())
            .env("PICO_SDK_PATH", repository("target/pico/pico-sdk"));
        cmake
    };
    for board in ["pico", "pico2"] {
        let configure = format!("-B {board} -DPICO_BOARD={board} -DPICO_NO_PICOTOOL=1 -S");
        Printed::by(cmake(&configure).arg(repository("examples/pico-sdk")), 0);
        Printed::by(&mut cmake(&format!("--build {board}")), 0);
    }
    boot(&folder, "pico/digits.elf", "%").says("it is a 1 with 99%");
}

#[test]
#[ignore = "builds a HAL"]
fn a_pico_2_gets_an_image_that_its_rom_finds() {
    let folder = new_project("RP2350");
    flash(&folder, "picotool", PICOTOOL);
    let (address, block) = section(&folder, ".start_block");
    assert!((0x1000_0000..0x1000_1000).contains(&address));
    assert!(block.starts_with(&0xffff_ded3_u32.to_le_bytes()));
    assert_eq!(section(&folder, ".vector_table").0, 0x1000_0000);
}

#[test]
#[ignore = "builds a HAL"]
fn an_esp32_with_risc_v_gets_an_image_that_its_bootloader_takes() {
    for chip in ["esp32c3", "esp32c6"] {
        let folder = new_project(chip);
        let espflash = format!(
            r#"[ "$1 $2 $3 $4" = "flash --monitor --chip {chip}" ] && cp "$5" ../flashed.elf"#
        );
        flash(&folder, "espflash", &espflash);
        assert!(section(&folder, ".flash.appdesc").1.starts_with(&0xabcd_5432_u32.to_le_bytes()));
    }
}
