//! Firmware as its author builds it: with Cargo, a build script and `rushlight emulate`.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use defmt_decoder::Table;
use object::{Object, ObjectSymbol};
use rushlight_compiler::{AlignedBytes, Argument, DType, ProgramBuilder, Tensor};

use crate::folder::{Folder, Printed, adder, chain, floats, repository};
use crate::servers::Stub;

/// Cargo in `project`, with this build of the command on the `PATH`. All projects share a target
/// folder, so the crates are compiled once.
pub fn cargo(project: &Path, arguments: &str) -> Command {
    keep_apart(project);
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(arguments.split(' ')).arg("--quiet").current_dir(project);
    cargo.env("PATH", path_with_command());
    share_builds(&mut cargo);
    cargo
}

/// Gives a project from `new` a version of its own. Cargo would otherwise take the build of another test's
/// project, which has the same name, for this one's.
fn keep_apart(project: &Path) {
    let (path, plain) = (project.join("Cargo.toml"), "[package]\nname = \"firmware\"");
    let manifest = fs::read_to_string(&path).unwrap();
    if manifest.contains(plain) {
        let unique =
            format!("[package]\nversion = \"0.0.{}\"\nname = \"firmware\"", fastrand::u32(..));
        fs::write(path, manifest.replace(plain, &unique)).unwrap();
    }
}

/// A `PATH` that has this build of the command, and a shell `script` as the program `name`.
pub fn with_tool(folder: &Folder, name: &str, script: &str) -> String {
    format!("{}:{}", folder.install(name, script).display(), path_with_command().display())
}

pub fn path_with_command() -> OsString {
    let command = Path::new(env!("CARGO_BIN_EXE_rushlight")).parent().unwrap().to_owned();
    let path = env::var_os("PATH").unwrap();
    env::join_paths([command].into_iter().chain(env::split_paths(&path))).unwrap()
}

pub fn share_builds(command: &mut Command) -> &mut Command {
    command.env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("projects"));
    // A project for a chip has debug information, and so would compile its own.
    command.env("CARGO_PROFILE_DEV_DEBUG", "false");
    // Either would replace the flags that name the linker's scripts.
    command.env_remove("RUSTFLAGS").env_remove("CARGO_ENCODED_RUSTFLAGS")
}

fn example(name: &str) -> Printed {
    Printed::by(&mut cargo(&repository("examples/firmware"), &format!("run --bin {name}")), 0)
}

#[test]
fn a_new_project_runs_and_a_missing_operator_is_a_compile_error() {
    let folder = Folder::new();
    folder.copy("examples/digits/digits_int8.pte").copy("examples/digits/digit_7.npy");
    let arguments = "new digits --model digits_int8.pte --input digit_7.npy --board m4 --checkout";
    let mut new = folder.command(env!("CARGO_BIN_EXE_rushlight"), arguments);
    Printed::by(new.arg(repository("")), 0);
    let printed = Printed::by(&mut cargo(&folder.path("digits"), "run"), 0);
    assert_eq!(printed.says("largest at index 7").error, "");

    folder
        .write("digits/model/model.pte", chain(&["mine::a.out", "aten::relu.out", "mine::b.out"]));
    Printed::by(&mut cargo(&folder.path("digits"), "build"), 101)
        .complains("error: model/model.pte: operators are missing: mine::a.out, mine::b.out");
}

/// Runs an image on QEMU's STM32F405 until it asks to exit, and reads its log from RAM as a probe does.
fn rtt_log(folder: &Folder, image: &str) -> String {
    let bytes = fs::read(folder.path(image)).unwrap();
    let elf = object::File::parse(&*bytes).unwrap();
    let address = |name| elf.symbol_by_name(name).unwrap().address() & !1;
    let stub = Stub::start(folder, &format!("-M netduinoplus2 -kernel {image}"));
    let mut gdb = stub.connect();
    // Without semihosting, that request is a fault.
    assert_eq!(gdb.ask(&format!("Z1,{:x},2", address("HardFault"))), "OK");
    gdb.ask("c");
    let mut read = |at: u64, len: u32| hex::decode(gdb.ask(&format!("m{at:x},{len:x}"))).unwrap();
    let channel = read(address("_SEGGER_RTT") + 24, 16);
    let [_name, buffer, _size, written]: [u32; 4] = bytemuck::pod_read_unaligned(&channel);
    let table = Table::parse(&bytes).unwrap().unwrap();
    let mut decoder = table.new_stream_decoder();
    decoder.received(&read(buffer.into(), written));
    std::iter::from_fn(|| Some(decoder.decode().ok()?.display(false).to_string())).collect()
}

#[test]
fn a_project_for_a_chip_has_probe_rs_run_an_image_that_suits_it() {
    let folder = Folder::new();
    folder.copy("examples/digits/digits_int8.pte").copy("examples/digits/digit_7.npy");
    let arguments = "new digits --model digits_int8.pte --input digit_7.npy \
                     --chip stm32f405rgt6 --checkout";
    Printed::by(folder.command(env!("CARGO_BIN_EXE_rushlight"), arguments).arg(repository("")), 0);
    let probe = r#"[ "$1 $2 $3" = "run --chip STM32F405RGTx" ] && cp "$4" ../digits.elf &&
        exec rushlight emulate "$4" --board m4 --machine netduinoplus2"#;
    Printed::by(
        cargo(&folder.path("digits"), "run").env("PATH", with_tool(&folder, "probe-rs", probe)),
        0,
    );
    let log = rtt_log(&folder, "digits.elf");
    assert!(log.contains("largest at index 7"), "{log}");
}

#[test]
fn a_report_tells_right_outputs_from_wrong_and_names_what_it_leaves_out() {
    let folder = Folder::new();
    folder
        .copy("examples/digits/digits_int8.bpte")
        .write("hungry.pte", float_convolution(200 << 10));
    folder.write("wrong, \"sum\".bpte", adder(&[floats(&[2], &[11.0, 23.0])]).build_bundle());
    let mut report = folder.command(env!("CARGO_BIN_EXE_rushlight"), "report --chip STM32F405RG");
    report
        .args(["digits_int8.bpte", "hungry.pte", "wrong, \"sum\".bpte", "--checkout"])
        .arg(repository(""));
    let probe = r#"cp "$4" ../report.elf && exec rushlight emulate "$4" --board m4 --machine netduinoplus2"#;
    Printed::by(share_builds(report.env("PATH", with_tool(&folder, "probe-rs", probe))), 1)
        .complains("hungry.pte is left out: the model needs");
    let log = rtt_log(&folder, "report.elf");
    for text in [
        "STM32F405RG at its reset clock",
        "right,",
        "WRONG,",
        r#","wrong, ""sum"".bpte""#,
        "1 passed, 1 failed",
    ] {
        assert!(log.contains(text), "no {text} in {log}");
    }
}

#[test]
fn a_model_is_planned_for_a_chips_ram_or_refused() {
    let folder = Folder::new();
    folder.copy("tests/fixtures/benchmark/mlperf_ic_int8io_m4.bpte");
    let new = |chip| format!("new p --model mlperf_ic_int8io_m4.bpte --chip {chip}");
    folder.rushlight(&new("STM32F401CC"), 0);
    assert!(!fs::read_to_string(folder.path("p/build.rs")).unwrap().contains(".ram("));
    fs::remove_dir_all(folder.path("p")).unwrap();
    // 64 KB of flash and 32 KB of RAM; then 32 KB and 12 KB.
    folder.rushlight(&new("STM32G431C8"), 2).complains("of flash, and STM32G431C8 has 65536");
    folder.rushlight(&new("STM32F303C6"), 2).complains("and STM32F303C6 has 12288 in all");
    assert!(!folder.path("p").exists());
}

#[test]
fn a_model_that_leaves_too_little_flash_for_its_code_is_refused() {
    let folder = Folder::new();
    folder.copy("tests/fixtures/tflite/layers_int8.tflite");
    // It has 32 KB, and the weights take a sixth of that.
    let arguments =
        "new p --model layers_int8.tflite --board m4+nofp --chip AT32F421C6T7 --checkout";
    let mut new = folder.command(env!("CARGO_BIN_EXE_rushlight"), arguments);
    share_builds(new.arg(repository("")));
    Printed::by(&mut new, 2).complains("of the flash of AT32F421C6T7, and its code needs");
    assert!(!folder.path("p").exists());
}

#[test]
fn inference_in_steps_keeps_another_embassy_task_on_time() {
    let printed = Printed::by(&mut cargo(&repository("examples/embassy"), "run"), 0);
    let report = |title| {
        let line = printed.out.lines().find_map(|line| line.split_once(title)).unwrap().1;
        let (delay, scores) = line.split_once(" ms late, ").unwrap();
        (delay.parse::<u32>().unwrap(), scores)
    };
    let (stepped, whole) = (report("in steps: at most "), report("in one go: at most "));
    assert!(4 * stepped.0 < whole.0 && stepped.1 == whole.1, "{}", printed.out);
}

#[test]
fn a_project_needs_no_checkout_on_any_board() {
    let folder = Folder::new();
    folder.copy("examples/digits/digits_int8.bpte");
    for board in ["m0", "m55", "rv32"] {
        folder.rushlight(&format!("new {board} --model digits_int8.bpte --board {board}"), 0);
        let crates = Printed::by(&mut cargo(&folder.path(board), "tree"), 0);
        crates.says(&format!("{board}/rushlight/memory-planner"));
    }
}

#[test]
fn new_writes_nothing_unless_all_is_well() {
    let folder = Folder::new();
    folder.write("odd.pte", chain(&["mine::a.out"])).write("relu.pte", chain(&["aten::relu.out"]));
    folder.npy("long.npy", "f4", "(3,)", &[0; 12]);
    for (arguments, cause) in [
        ("p --model odd.pte", "missing: mine::a.out"),
        ("p --model relu.pte --input long.npy", "wrong shape; it is float32[3]"),
        ("p --model relu.pte --checkout .", "not a checkout"),
        (". --model relu.pte", "is not empty"),
    ] {
        folder.rushlight(&format!("new {arguments} --board m4"), 2).complains(cause);
        assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 3);
    }
}

#[test]
fn new_leaves_nothing_on_a_full_disk_and_can_be_tried_again() {
    let folder = Folder::new();
    folder.write("relu.pte", chain(&["aten::relu.out"]));
    let new = "new p --model relu.pte --board m4";
    // The first files are small enough for this limit, and later ones are not.
    let limited = format!(r#"trap '' XFSZ; ulimit -f 8; exec "$0" {new}"#);
    let mut command = folder.command("sh", "-c");
    Printed::by(command.args([&limited, env!("CARGO_BIN_EXE_rushlight")]), 2)
        .complains("cannot write p");
    assert!(!folder.path("p").exists());
    folder.rushlight(new, 0);
}

/// A float convolution in groups, which is no layer and so has over 4 KB of stack, in a model with about so many bytes of RAM.
fn float_convolution(bytes: i32) -> AlignedBytes {
    let mut program = ProgramBuilder::new();
    let (forward, image) =
        (program.method("forward"), Tensor::new(DType::F32, &[1, 4, bytes / 32 / 16, 16]));
    let (x, weights) = (forward.input(image.clone()), Tensor::of(&[4, 2, 3, 3], &[0.5f32; 72]));
    let arguments: [&dyn Argument; 9] =
        [&x, &weights, &(), &[1, 1], &[1, 1], &[1, 1], &false, &[0, 0], &2];
    let y = forward.compute("aten::convolution.out", &arguments, image);
    forward.output(y);
    program.build()
}

#[test]
fn a_chip_keeps_the_stack_that_its_model_needs() {
    let folder = Folder::new();
    // The chip has 128 KB of RAM.
    folder
        .write("tight.pte", float_convolution(121 << 10))
        .write("fits.pte", float_convolution(100 << 10));
    let new = |model| format!("new p --model {model}.pte --board m4 --chip STM32F405RG --checkout");
    let run = |model, status| {
        let mut new = folder.command(env!("CARGO_BIN_EXE_rushlight"), &new(model));
        Printed::by(new.arg(repository("")), status)
    };
    run("tight", 2).complains(" of stack, the rest of the firmware ");
    run("fits", 0);
    Printed::by(&mut cargo(&folder.path("p"), "build"), 0);
    // The build follows a model that takes the first one's place.
    fs::copy(folder.path("tight.pte"), folder.path("p/model/model.pte")).unwrap();
    folder.write("p/model/input_0.rs", "unsafe { core::mem::zeroed() }");
    Printed::by(&mut cargo(&folder.path("p"), "build"), 101).complains("leave too little stack");
}

#[test]
fn the_generated_types_and_functions_work_on_a_host() {
    let project = repository("tests/typed");
    Printed::by(&mut cargo(&project, "test --test models"), 0).says("test result: ok");
    Printed::by(&mut cargo(&project, "build --features mistakes --bin mistakes"), 101)
        .complains("expected an array with a size of 3, found one with a size of 2")
        .complains("expected `f32`, found `i8`");
    Printed::by(&mut cargo(&project, "build --features mistakes --bin small_arena"), 101)
        .complains("an arena is smaller than BANK_SIZES says");
    Printed::by(&mut cargo(&project, "build --features mistakes --bin foreign_tables"), 101)
        .complains("this model was compiled for other sources of rushlight");
    Printed::by(&mut cargo(&project, "build --features mistakes --bin forged_tables"), 101)
        .complains("could not find `compiled_code`")
        .complains("cannot find macro `checked_by_the_compiler`");
}

#[test]
fn state_lasts_until_a_reset() {
    example("streaming").says_in_order(&[
        "4.0 gives [1.0]",
        "8.0 gives [3.0]",
        "16.0 gives [10.0]",
        "20.0 gives [14.0]",
        "reset",
        "20.0 gives [5.0]",
    ]);
}

#[test]
fn steps_keep_the_watchdog_fed_and_change_no_result() {
    let printed = example("watchdog");
    printed.says_in_order(&["the longest step takes ", " ticks", "cancelled"]);
    let report = |title| {
        let line = printed.out.lines().find_map(|line| line.split_once(title)).unwrap().1;
        line.split_once(" bites, ").unwrap()
    };
    let (stepped, whole) = (report("stepped: "), report("in one go: "));
    assert!(stepped.0 == "0" && whole.0 != "0" && stepped.1 == whole.1, "{}", printed.out);
}

#[test]
fn a_picture_is_never_whole_in_ram() {
    let printed = example("camera");
    let (_, rest) = printed.out.split_once("96 rows in ").unwrap();
    assert!(rest.split(' ').next().unwrap().parse::<usize>().unwrap() < 96 * 96 * 3, "{rest}");
}

#[test]
fn the_old_model_runs_on_until_a_good_update_comes() {
    example("update --features heap").says_in_order(&[
        "gives 2.0",
        "damaged: refused: the file is truncated or damaged",
        "gives 4.0",
        "other operators: refused: the operator is not in the operator table",
        "gives 6.0",
        "too long: refused: the heap is exhausted",
        "gives 8.0",
        "too much state: refused: the heap is exhausted",
        "gives 8.0",
        "replaced",
        "gives 4.0",
    ]);
}

#[test]
fn the_kernels_run_without_a_program() {
    example("kernels").says("[0.375, 0.125, 0.5]").says("best classes: [2, 0], with [0.5, 0.375]");
}
