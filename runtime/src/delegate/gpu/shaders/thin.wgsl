// A product with too few rows, columns or results for tiles. A team sums `COLUMNS` results of one row,
// which the variant gives. They share the left operand's loads, and the steps along the depth.

alias Partial = array<f32, COLUMNS>;

// The terms of each result that a member loads at once.
const TURNS: u32 = 2u;

fn combine(a: Partial, b: Partial) -> Partial {
    var sums = a;
    for (var i = 0u; i < COLUMNS; i++) { // Unrolled.
        sums[i] += b[i];
    }
    return sums;
}

@compute @workgroup_size(GROUP)
fn thin(thread: Thread) {
    let seat = seat_of(thread.lane);
    // A team's columns lie this far apart, so that neighbouring teams have neighbouring ones.
    let apart = (p.extent.columns + COLUMNS - 1u) / COLUMNS;
    let count = p.extent.batches * p.extent.rows * apart;
    let wanted = group_index(thread) * teams_in_group() + seat.x;
    let index = min(wanted, count - 1u);
    let line = index / apart;
    let place = vec3(line / p.extent.rows, line % p.extent.rows, index % apart);
    let row = row_of(place.x, place.y);
    var columns: array<Column, COLUMNS>;
    for (var i = 0u; i < COLUMNS; i++) { // Unrolled.
        columns[i] = column_of(place.x, min(place.z + i * apart, p.extent.columns - 1u));
    }

    let stride = step_of(team_size());
    var step = step_of(seat.y);
    var sums: Partial;
    for (var k = seat.y; k < p.extent.depth; k += TURNS * team_size()) {
        for (var turn = 0u; turn < TURNS; turn++) { // Unrolled.
            let is_inside = k + turn * team_size() < p.extent.depth;
            let a = left(row, step, is_inside);
            for (var i = 0u; i < COLUMNS; i++) { // Unrolled.
                let b = right(columns[i], step, is_inside);
                sums[i] += select(a, 0.0, is_gap(b)) * b;
            }
            step = advance(step, stride);
        }
    }
    sums = join(sums, thread.lane);
    for (var i = 0u; i < COLUMNS; i++) { // Unrolled.
        if seat.y == 0u && wanted < count && place.z + i * apart < p.extent.columns {
            finish(place.x, place.y, place.z + i * apart, sums[i]);
        }
    }
}
