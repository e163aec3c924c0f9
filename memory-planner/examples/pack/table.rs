//! Reads a packing problem from CSV: a header, then a buffer a row.
//!
//! The columns `lower`, `upper` and `size` are required, in any order and case. `alignment` is
//! optional, `id` is for people, and other columns are skipped with a warning.
//! A buffer is live over `[lower, upper)`.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use csv::{ByteRecord, ReaderBuilder, Trim};
use rushlight_planner::{Buffer, MAX_BYTES};

const COLUMNS: [&str; 5] = ["id", "lower", "upper", "size", "alignment"];

/// The buffers in the file at `path`, in the order of its rows.
pub fn read(path: &Path) -> Result<Vec<Buffer>> {
    let parse_file = || parse(&std::fs::read(path)?);
    parse_file().with_context(|| path.display().to_string())
}

fn parse(file: &[u8]) -> Result<Vec<Buffer>> {
    let mut reader =
        ReaderBuilder::new().has_headers(false).flexible(true).trim(Trim::All).from_reader(file);
    let mut columns = None;
    let mut buffers = Vec::new();
    for row in reader.byte_records() {
        let row = row?;
        if row.iter().all(<[u8]>::is_empty) {
            continue;
        }
        let place = || format!("line {}", line_of(&row, file));
        match &columns {
            None => columns = Some(Columns::from_header(&row).with_context(place)?),
            Some(columns) => buffers.push(columns.buffer(&row).with_context(place)?),
        }
    }
    ensure!(columns.is_some(), "the file is empty; it should start with `id,lower,upper,size`");
    Ok(buffers)
}

/// The reader's own line number is that of the previous row's end, before any CRLF or blank line.
fn line_of(row: &ByteRecord, file: &[u8]) -> usize {
    let (before, rest) =
        file.split_at(row.position().map_or(0, |position| position.byte() as usize));
    let breaks = rest.iter().take_while(|byte| b"\r\n".contains(byte));
    1 + before.iter().chain(breaks).filter(|&&byte| byte == b'\n').count()
}

/// The name of each column, or `None` for one that is skipped.
struct Columns(Vec<Option<&'static str>>);

impl Columns {
    fn from_header(header: &ByteRecord) -> Result<Self> {
        let mut names = Vec::new();
        for heading in header {
            let name =
                COLUMNS.into_iter().find(|name| heading.eq_ignore_ascii_case(name.as_bytes()));
            ensure!(
                name.is_none() || !names.contains(&name),
                "two columns are named {}",
                quoted(heading)
            );
            names.push(name);
        }
        for name in ["lower", "upper", "size"] {
            ensure!(
                names.contains(&Some(name)),
                "no column is named `{name}`; the header should be `id,lower,upper,size`, in UTF-8 \
                 and with commas, but starts with {}",
                quoted(&header[0])
            );
        }
        for (heading, _) in header
            .iter()
            .zip(&names)
            .filter(|(heading, name)| name.is_none() && !heading.is_empty())
        {
            eprintln!("warning: column {} is skipped", quoted(heading));
        }
        Ok(Self(names))
    }

    fn buffer(&self, row: &ByteRecord) -> Result<Buffer> {
        if let Some(extra) = row.iter().skip(self.0.len()).find(|cell| !cell.is_empty()) {
            bail!("{} is past the header's last column", quoted(extra));
        }
        let is_sum =
            |id: &[u8]| [&b"total"[..], b"sum"].iter().any(|word| id.eq_ignore_ascii_case(word));
        ensure!(
            !self.cell(row, "id").is_some_and(is_sum),
            "this looks like a spreadsheet's totals; delete the row, or give it another `id`"
        );
        let time = |name| {
            Ok::<_, anyhow::Error>(u32::try_from(self.number(row, name, u32::MAX.into())?)?)
        };
        let (lower, upper) = (time("lower")?, time("upper")?);
        ensure!(lower <= upper, "`upper` ({upper}) is before `lower` ({lower})");
        let buffer = Buffer::new(self.number(row, "size", MAX_BYTES)?, lower..upper);
        if self.cell(row, "alignment").is_none() {
            return Ok(buffer);
        }
        let alignment = self.number(row, "alignment", MAX_BYTES)?;
        ensure!(alignment.is_power_of_two(), "`alignment` ({alignment}) is not a power of two");
        Ok(buffer.aligned(alignment))
    }

    fn cell<'r>(&self, row: &'r ByteRecord, name: &str) -> Option<&'r [u8]> {
        let column = self.0.iter().position(|&heading| heading == Some(name))?;
        row.get(column).filter(|cell| !cell.is_empty())
    }

    fn number(&self, row: &ByteRecord, name: &str, most: u64) -> Result<u64> {
        let cell = self.cell(row, name).with_context(|| format!("`{name}` is missing"))?;
        // Data frames write 16 as 16.0. More zeros could be a thousands group.
        let digits = cell.strip_suffix(b".0").unwrap_or(cell);
        let number = String::from_utf8_lossy(digits).parse().ok().filter(|&number| number <= most);
        number.ok_or_else(|| {
            anyhow!("`{name}` is {}; it should be plain digits, from 0 to {most}", quoted(cell))
        })
    }
}

/// The start of a cell, safe to print.
fn quoted(cell: &[u8]) -> String {
    format!("\"{}\"", cell[..cell.len().min(40)].escape_ascii())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_saved_in_other_ways_give_the_same_buffers() {
        let files = [
            "id,lower,upper,size\na,0,3,16\nb,2,5,8\n",
            "\u{feff}id,lower,upper,size\r\na,0,3,16\r\nb,2,5,8",
            "lower,upper,remarks,size\n0.0,3.0,first,16.0\n2.0,5.0,,8.0\n",
            "\n Size , LOWER,upper,\n\n 16 ,\"0\",3,\n,,,\n8,2,5\n",
        ];
        for file in files {
            assert_eq!(
                parse(file.as_bytes()).unwrap(),
                [Buffer::new(16, 0..3), Buffer::new(8, 2..5)],
                "{file:?}"
            );
        }
    }

    #[test]
    fn alignment_is_read_where_it_is_given() {
        let buffers = parse("lower,upper,size,alignment\n0,1,5,8\n0,1,5,\n".as_bytes()).unwrap();
        assert_eq!(buffers, [Buffer::new(5, 0..1).aligned(8), Buffer::new(5, 0..1)]);
    }

    #[test]
    fn refusals_name_the_line_and_the_cause() {
        let cases = [
            ("", "the file is empty"),
            ("id;lower;upper;size\n", "line 1: no column is named `lower`"),
            ("id,lower,size\n", "line 1: no column is named `upper`"),
            ("size,lower,upper,size\n", "line 1: two columns are named \"size\""),
            ("lower,upper,size\n0,1,1,024\n", "line 2: \"024\" is past the header's last column"),
            ("lower,upper,size\n0,1,1.024\n", "line 2: `size` is \"1.024\""),
            ("lower,upper,size\n0,1,4\n0,1\n", "line 3: `size` is missing"),
            ("id,lower,upper,size\nTotal,1,9,4\n", "line 2: this looks like a spreadsheet's"),
            ("lower,upper,size\n0,1,1.000\n", "line 2: `size` is \"1.000\""),
            ("lower,upper,size\r\n0,1,4\r\n\r\n0,1,x\r\n", "line 4: `size` is \"x\""),
            ("lower,upper,size\n-1,1,4\n", "line 2: `lower` is \"-1\""),
            ("lower,upper,size\n0,4294967296,4\n", "line 2: `upper` is \"4294967296\""),
            ("lower,upper,size\n2,1,4\n", "line 2: `upper` (1) is before `lower` (2)"),
            ("lower,upper,size,alignment\n0,1,4,3\n", "line 2: `alignment` (3) is not a power"),
        ];
        for (file, cause) in cases {
            let message = format!("{:#}", parse(file.as_bytes()).unwrap_err());
            assert!(message.starts_with(cause), "{file:?}: {message}");
        }
    }
}
