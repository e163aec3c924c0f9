use std::{fs, thread};

use crate::folder::{Folder, Printed, chain};

const NETWORK: &str = "tests/fixtures/benchmark/odd_separable_m4.bpte";

#[test]
fn a_bundle_stays_a_bundle_and_needs_the_ram_that_is_printed() {
    let folder = Folder::new();
    folder.copy(NETWORK);
    let ram = |file: &str| {
        let report = folder.rushlight(&format!("inspect {file} --json"), 0).json();
        ["ram_bytes", "stack_bytes"].map(|it| report[0]["methods"][0][it].as_u64().unwrap())
    };
    let printed = folder.rushlight("optimize odd_separable_m4.bpte --for ram -o small.bpte", 0);
    let ([before, _], [arena, stack]) = (ram("odd_separable_m4.bpte"), ram("small.bpte"));
    assert!(arena < before);
    let printed = printed.out.replace(',', "");
    let line = printed.lines().find(|it| it.starts_with("RAM on m4: ")).unwrap();
    assert!(line.contains(&format!("-> {} bytes", arena + stack)), "{line}");
    assert!(line.ends_with(&format!("at most {stack} are stack")), "{line}");
    folder.rushlight("verify small.bpte", 0);
}

#[test]
fn a_bundle_becomes_a_program_that_a_device_takes_if_it_is_named_so() {
    let folder = Folder::new();
    folder.copy(NETWORK).rushlight("optimize odd_separable_m4.bpte -o update.pte", 0);
    let update = rushlight::AlignedVec::copy_of(&fs::read(folder.path("update.pte")).unwrap());
    rushlight::Program::parse(&update.unwrap()).unwrap();
}

#[test]
fn a_refusal_names_its_cause_and_leaves_the_old_output() {
    let folder = Folder::new();
    folder.copy(NETWORK).write("odd.pte", chain(&["mine::first.out"])).write("out.pte", "good");
    for (arguments, cause) in [
        ("odd.pte", "mine::first.out"),
        ("odd_separable_m4.bpte --bank tiny=64", "do not fit the banks"),
        ("odd_separable_m4.bpte --bank 64", "NAME=BYTES"),
        ("odd_separable_m4.bpte --portable --for ram", "cannot be used with"),
    ] {
        folder.rushlight(&format!("optimize {arguments} -o out.pte"), 2).complains(cause);
        assert_eq!(fs::read(folder.path("out.pte")).unwrap(), b"good");
    }
}

#[test]
fn banks_are_filled_and_the_input_may_be_the_output() {
    let (folder, file) = (Folder::new(), "odd_separable_m4.bpte");
    folder
        .copy(NETWORK)
        .rushlight(&format!("optimize {file} --bank dtcm=1000 --bank sram=65536 -o {file}"), 0)
        .says_in_order(&["bank 1 (dtcm): ", " of 1,000 bytes", "bank 2 (sram): "]);
    folder.rushlight(&format!("verify {file}"), 0);
}

#[test]
fn bands_with_planned_scratch_profile_as_the_same_work() {
    let folder = Folder::new();
    folder.copy(NETWORK).rushlight("optimize odd_separable_m4.bpte --for ram -o small.bpte", 0);
    let [before, after] = ["odd_separable_m4.bpte", "small.bpte"].map(|file| {
        let report = folder.rushlight(&format!("profile {file} --json"), 0).json();
        report[0]["total"]["macs"].as_u64().unwrap()
    });
    assert!(before > 0 && after == before, "{after} MACs for {before}");
}

#[test]
fn a_pipe_as_the_output_is_written_to() {
    let folder = Folder::new();
    folder.write("relu.pte", chain(&["aten::relu.out"]));
    folder.rushlight("optimize relu.pte -o file.pte", 0);
    Printed::by(&mut folder.command("mkfifo", "pipe"), 0);
    let pipe = folder.path("pipe");
    let reader = thread::spawn(|| fs::read(pipe).unwrap());
    folder.rushlight("optimize relu.pte -o pipe", 0);
    assert!(!folder.path("pipe").is_file());
    assert_eq!(reader.join().unwrap(), fs::read(folder.path("file.pte")).unwrap());
}

#[test]
fn portable_refuses_what_only_rushlight_runs() {
    let folder = Folder::new();
    folder.copy(NETWORK).rushlight("optimize odd_separable_m4.bpte --portable -o stock.bpte", 0);
    for goal in ["ram", "speed"] {
        folder.rushlight(&format!("optimize stock.bpte --for {goal} -o ours.bpte"), 0);
        folder
            .rushlight("optimize ours.bpte --portable -o out.bpte", 2)
            .complains("only Rushlight runs");
        assert!(!folder.path("out.bpte").exists());
    }
}

#[test]
fn a_budget_that_cannot_be_met_names_the_least_that_can() {
    let folder = Folder::new();
    let refusal =
        folder.copy(NETWORK).rushlight("optimize odd_separable_m4.bpte --ram 9 -o x.bpte", 2);
    assert!(!folder.path("x.bpte").exists());
    let words = refusal.error.split_once(" bytes of RAM").expect(&refusal.error).0;
    let least = words.rsplit(' ').next().unwrap().replace(',', "");
    folder
        .rushlight(&format!("optimize odd_separable_m4.bpte --ram {least} -o x.bpte"), 0)
        .says_in_order(&["RAM on m4: ", "flash on m4: ", "time on m4: "]);
    let report = folder.rushlight("inspect x.bpte --json", 0).json();
    assert!(report[0]["methods"][0]["ram_bytes"].as_u64().unwrap() <= least.parse().unwrap());
}

#[test]
fn a_layer_that_is_left_alone_is_named_with_the_reason() {
    let folder = Folder::new();
    folder
        .copy("tests/fixtures/tflite/layers_int8.tflite")
        .rushlight("optimize layers_int8.tflite -o x.pte", 0)
        .says_in_order(&[
            "left alone: cortex_m::quantized_batch_matmul.out",
            "no layer of its kind",
        ]);
}

#[test]
fn a_board_lays_out_a_file_that_was_optimized_for_another_core() {
    let folder = Folder::new();
    folder.copy(NETWORK).rushlight("optimize odd_separable_m4.bpte --for speed -o m4.bpte", 0);
    folder.rushlight("optimize odd_separable_m4.bpte --for speed --board m55 -o m55.bpte", 0);
    let [own, moved, unchanged] = ["m55.bpte", "m4.bpte", "m4.bpte --as-is"].map(|file| {
        let report = folder.rushlight(&format!("measure {file} --board m55 --json"), 0).json();
        report[0]["cycles"].as_u64().unwrap()
    });
    assert!(moved.abs_diff(own) < own / 20 && unchanged > 3 * own, "{own} {moved} {unchanged}");
}
