use rushlight_compiler::{Embed, Goal};

fn main() {
    Embed::new("average", "models/average_4.bpte").build();
    Embed::new("kws", "../../tests/fixtures/benchmark/mlperf_kws_int8io_m4.bpte")
        .optimize(Goal::Speed)
        .build();
}
