//! Stands in for a radio that brings models, some of them harmed on the way.

/// One transmission.
pub struct Message {
    /// What is special about it, for the log.
    pub title: &'static str,
    file: &'static [u8],
    /// The bytes from here on are lost, and read as erased flash does.
    lost_from: usize,
}

impl Message {
    const fn new(title: &'static str, file: &'static [u8]) -> Self {
        Self { title, file, lost_from: usize::MAX }
    }

    /// The length that the sender announces.
    pub fn size(&self) -> usize {
        self.file.len()
    }

    /// Receives the bytes into `buffer`.
    pub fn receive(&self, buffer: &mut [u8]) {
        for (at, (byte, sent)) in buffer.iter_mut().zip(self.file).enumerate() {
            *byte = if at < self.lost_from { *sent } else { 0xff };
        }
    }
}

const SHORTER: &[u8] = include_bytes!("../models/average_2.bpte");

/// All that will arrive, in order.
pub const MESSAGES: [Message; 5] = [
    Message { lost_from: SHORTER.len() / 2, ..Message::new("damaged", SHORTER) },
    Message::new("other operators", include_bytes!("../../digits/digits_fp32.bpte")),
    Message::new(
        "too long",
        include_bytes!("../../../tests/fixtures/benchmark/mlperf_kws_int8io_m4.bpte"),
    ),
    Message::new("too much state", include_bytes!("../models/average_4096.bpte")),
    Message::new("average of 2", SHORTER),
];
