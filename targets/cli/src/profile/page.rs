//! A profile as one HTML page, with no script and nothing to fetch. Names from the model are escaped.

use std::collections::BTreeMap;

use html_escape::encode_safe as escape;

use super::arena::Buffer;
use super::{Report, Row};
use crate::output::grouped;

/// The picture's plotting area and margins, in its own units.
const WIDTH: f64 = 900.0;
const HEIGHT: f64 = 300.0;
const LEFT: f64 = 70.0;
const TOP: f64 = 12.0;

pub fn render(report: &Report) -> String {
    let title = escape(&report.file);
    let figures = report
        .total
        .cost
        .amounts()
        .chain([("MACs", report.total.work.macs), ("bytes of RAM", report.ram_bytes as u64)]);
    let figures: String = figures
        .map(|(unit, amount)| format!("<li><b>{}</b> {unit}</li>", grouped(amount)))
        .collect();
    let mut banks = BTreeMap::<_, Vec<_>>::new();
    report
        .buffers
        .iter()
        .for_each(|buffer| banks.entry(buffer.memory_id).or_default().push(buffer));
    let pictures: String = banks.iter().map(|(id, buffers)| picture(*id, buffers)).collect();
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width\">\n\
         <title>Profile of {title}</title>\n<style>\n{style}</style>\n\
         <h1>{title}</h1>\n<p>Method <code>{method}</code>. {source}</p>\n<ul>{figures}</ul>\n\
         <h2>The arena over time</h2>\n\
         <p>Each box is a tensor or a band of one, from the step that writes it to the last that reads it. \
         Point at one for its name.</p>\n{pictures}\
         <h2>Cost per instruction</h2>\n<div>{table}</div>\n</html>\n",
        style = include_str!("page.css"),
        method = escape(&report.method),
        source = escape(&report.source()),
        table = table(report),
    )
}

fn table(report: &Report) -> String {
    let cells =
        |row: &Row| report.cells(row).iter().map(|cell| format!("<td>{cell}")).collect::<String>();
    let titles: String = report.titles().iter().map(|title| format!("<th>{title}")).collect();
    let longest = report.steps.iter().map(|step| step.row.time()).fold(1.0, f64::max);
    let rows = report.steps.iter().map(|step| {
        format!(
            "<tr><td>{}<td style=\"--bar:{:.1}%\">{}<td>{}{}\n",
            step.label().0,
            100.0 * step.row.time() / longest,
            escape(format!("{} {}", step.label().1, step.origin).trim_end()),
            escape(&step.output),
            cells(&step.row)
        )
    });
    format!(
        "<table>\n<thead><tr><th>#<th>operator<th>output{titles}\n<tbody>\n{}<tfoot><tr><td><td>total<td>{}\n</table>",
        rows.collect::<String>(),
        cells(&report.total)
    )
}

/// One bank's buffers, with steps from left to right and offsets from the bottom up.
fn picture(memory_id: u32, buffers: &[&Buffer]) -> String {
    let steps = buffers.iter().map(|buffer| u64::from(buffer.last) + 1).max().unwrap_or(1);
    let size = buffers.iter().map(|buffer| buffer.offset + buffer.bytes).max().unwrap_or(1);
    let x = |step: f64| LEFT + WIDTH * step / steps as f64;
    let y = |offset: u64| TOP + HEIGHT * (1.0 - offset as f64 / size as f64);

    let mut marks = String::new();
    for offset in (0..=4).map(|quarter| size * quarter / 4) {
        let (y, label) = (y(offset), grouped(offset));
        marks += &format!(
            "<path d=\"M{LEFT} {y:.1}h{WIDTH}\"/><text x=\"{}\" y=\"{:.1}\" text-anchor=\"end\">{label}</text>\n",
            LEFT - 8.0,
            y + 4.0
        );
    }
    for step in (0..steps).step_by(steps.div_ceil(24) as usize) {
        let (x, y) = (x(step as f64 + 0.5), TOP + HEIGHT + 18.0);
        marks += &format!("<text x=\"{x:.1}\" y=\"{y}\" text-anchor=\"middle\">{step}</text>\n");
    }
    for (number, Buffer { name, offset, bytes, first, last, .. }) in buffers.iter().enumerate() {
        let (left, right) = (x((*first).into()), x(f64::from(*last) + 1.0));
        let (top, bottom) = (y(offset + bytes), y(*offset));
        marks += &format!(
            "<rect class=\"c{}\" x=\"{left:.1}\" y=\"{top:.1}\" width=\"{:.1}\" height=\"{:.1}\">\
             <title>{}\n{} bytes at {}, steps {first} to {last}</title></rect>\n",
            number % 4,
            right - left,
            (bottom - top).max(1.0),
            escape(name),
            grouped(*bytes),
            grouped(*offset)
        );
    }
    format!(
        "<figure><svg viewBox=\"0 0 {} {}\" role=\"img\">\n{marks}</svg>\n\
         <figcaption>Bank {memory_id}: offsets in bytes, by step</figcaption></figure>\n",
        LEFT + WIDTH + 4.0,
        TOP + HEIGHT + 26.0
    )
}
