//! Writes a chip's flash through its GDB server.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use roxmltree::{Document, Node, ParsingOptions};

use super::Gdb;

/// No memory map is longer.
const MAX_MAP: usize = 1 << 20;

impl Gdb {
    /// Replaces what flash holds at `address`, and reads it back. The core must be halted, and needs
    /// a reset afterwards.
    pub fn flash(&mut self, address: u32, bytes: &[u8]) -> Result<()> {
        let range = u64::from(address)..u64::from(address) + bytes.len() as u64;
        let blocks = match self.has_memory_map {
            true => {
                blocks_under(&self.memory_map()?, range).context("its memory map is unreadable")?
            }
            false => Vec::new(),
        };
        if blocks.is_empty() {
            // A server that tells of no flash takes it as ordinary memory.
            self.write(address, bytes)?;
        } else {
            for Range { start, end } in blocks {
                let packet = format!("vFlashErase:{start:x},{:x}", end - start);
                self.order(packet.as_bytes(), || format!("erase flash at {start:#010x}"))?;
            }
            for (at, part) in self.parts(address, bytes) {
                let packet = [format!("vFlashWrite:{at:x}:").as_bytes(), part].concat();
                self.order(&packet, || format!("write flash at {at:#010x}"))?;
            }
            self.order(b"vFlashDone", || "write the flash".to_owned())?;
        }
        let stored = self.read(address, bytes.len())?;
        ensure!(stored == bytes, "the flash at {address:#010x} does not hold what was written");
        Ok(())
    }

    fn memory_map(&mut self) -> Result<String> {
        let mut text = Vec::new();
        loop {
            let packet = format!("qXfer:memory-map:read::{:x},{:x}", text.len(), self.chunk);
            match self.ask(packet.as_bytes())?.split_first() {
                Some((b'l', last)) => return Ok(String::from_utf8([&text, last].concat())?),
                Some((b'm', more @ [_, ..])) if text.len() < MAX_MAP => text.extend(more),
                _ => bail!("it does not give its memory map"),
            }
        }
    }
}

/// For each region of flash in `map` that `range` touches, the whole blocks that it touches.
fn blocks_under(map: &str, range: Range<u64>) -> Option<Vec<Range<u64>>> {
    let options = ParsingOptions { allow_dtd: true, ..Default::default() };
    let map = Document::parse_with_options(map, options).ok()?;
    let mut blocks = Vec::new();
    for region in map.descendants().filter(|node| node.attribute("type") == Some("flash")) {
        let is_block_size = |node: &Node<'_, '_>| node.attribute("name") == Some("blocksize");
        let block = number(region.children().find(is_block_size)?.text()?)?;
        let (origin, len) =
            (number(region.attribute("start")?)?, number(region.attribute("length")?)?);
        let (start, end) = (range.start.max(origin), range.end.min(origin.saturating_add(len)));
        if start < end {
            let first = (start - origin).checked_div(block)? * block;
            blocks.push(
                origin + first
                    ..origin.checked_add((end - origin).checked_next_multiple_of(block)?)?,
            );
        }
    }
    Some(blocks)
}

fn number(text: &str) -> Option<u64> {
    let number = match text.trim().strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => text.trim().parse(),
    };
    number.ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_blocks_under_an_image_are_erased() {
        // An STM32F4's sectors: four of 16 KB, one of 64 KB, and then 128 KB each.
        let map = r#"<?xml version="1.0"?>
            <!DOCTYPE memory-map PUBLIC "+//IDN gnu.org//DTD GDB Memory Map V1.0//EN" "map.dtd">
            <memory-map><memory type="ram" start="0x0" length="0x8000000"/>
            <memory type="flash" start="0x8000000" length="0x10000">
                <property name="blocksize">0x4000</property></memory>
            <memory type="flash" start="0x8010000" length="65536">
                <property name="blocksize">65536</property></memory>
            <memory type="flash" start="0x8020000" length="0xe0000">
                <property name="blocksize">0x20000</property></memory></memory-map>"#;
        let erased = |len: u64| {
            let blocks = blocks_under(map, 0x800_0000..0x800_0000 + len).unwrap();
            Vec::from_iter(blocks.iter().map(|it| (it.start - 0x800_0000, it.end - it.start)))
        };
        assert_eq!(erased(0x4001), [(0, 0x8000)]);
        assert_eq!(erased(0x10000), [(0, 0x10000)]);
        assert_eq!(erased(0x20001), [(0, 0x10000), (0x10000, 0x10000), (0x20000, 0x20000)]);
        // For a 2 MB STM32F4, probe-rs gives the last region a length that has wrapped round.
        let wrapped = map.replace("0xe0000", "0xfffffffffffe0000");
        let image = 0x800_0000..0x802_0001;
        assert_eq!(blocks_under(&wrapped, image.clone()), blocks_under(map, image));
        assert_eq!(blocks_under(map, 0..100), Some(Vec::new()));
        assert_eq!(blocks_under(&map.replace(">0x4000<", ">0<"), 0x800_0000..0x800_0001), None);
    }
}
