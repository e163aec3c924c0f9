// A product by tiles. A group is `SIDE` by `SIDE` lanes, and each sums `ROWS` by `COLUMNS` results that
// lie `SIDE` apart. The variant gives both, and the vector types `Columns`, which has a float for each
// column, and `Rows`, of which `VECTORS` have a float for each row.

alias AllRows = array<Rows, VECTORS>;

const SIDE: u32 = 16u;
// With this distance between two steps, lanes that store along the depth use different banks.
const PITCH: u32 = SIDE + 1u;

// `SIDE` steps of the depth, for each lane's rows and for each lane's columns.
var<workgroup> left_tile: array<array<array<Rows, PITCH>, SIDE>, VECTORS>;
var<workgroup> right_tile: array<array<Columns, PITCH>, SIDE>;

// The step and the line of a tile that a lane fetches. Neighbouring lanes read neighbours in memory.
fn duty_of(lane: u32, is_along: u32) -> vec2<u32> {
    return select(vec2(lane / SIDE, lane % SIDE), vec2(lane % SIDE, lane / SIDE), is_along != 0u);
}

fn finish_column(batch: u32, row: u32, column: u32, sums: AllRows) {
    if column < p.extent.columns {
        for (var i = 0u; i < ROWS; i++) { // Unrolled.
            if row + i * SIDE < p.extent.rows {
                finish(batch, row + i * SIDE, column, sums[i / 4u][i % 4u]);
            }
        }
    }
}

@compute @workgroup_size(GROUP)
fn tiled(thread: Thread) {
    let size = SIDE * vec2(ROWS, COLUMNS);
    let tiles = (vec2(p.extent.rows, p.extent.columns) + size - 1u) / size;
    let tile = group_index(thread);
    let batch = tile / tiles.y / tiles.x;
    if batch >= p.extent.batches {
        return;
    }
    let corner = vec2(tile / tiles.y % tiles.x, tile % tiles.y) * size;

    let left_duty = duty_of(thread.lane, p.extent.left_along);
    let right_duty = duty_of(thread.lane, p.extent.right_along);
    var rows: array<u32, ROWS>;
    var columns: array<Column, COLUMNS>;
    for (var i = 0u; i < ROWS; i++) { // Unrolled.
        rows[i] = row_of(batch, min(corner.x + left_duty.y + i * SIDE, p.extent.rows - 1u));
    }
    for (var i = 0u; i < COLUMNS; i++) { // Unrolled.
        columns[i] = column_of(batch, min(corner.y + right_duty.y + i * SIDE, p.extent.columns - 1u));
    }

    let down = thread.lane / SIDE;
    let across = thread.lane % SIDE;
    let stride = step_of(SIDE);
    var left_step = step_of(left_duty.x);
    var right_step = step_of(right_duty.x);
    var sums: array<AllRows, COLUMNS>;
    for (var start = 0u; start < p.extent.depth; start += SIDE) {
        // Both are zero past the depth, so no infinity meets a zero there.
        var next_left = AllRows();
        var next_right = Columns();
        for (var i = 0u; i < ROWS; i++) { // Unrolled.
            next_left[i / 4u][i % 4u] = left(rows[i], left_step, start + left_duty.x < p.extent.depth);
        }
        for (var i = 0u; i < COLUMNS; i++) { // Unrolled.
            next_right[i] = right(columns[i], right_step, start + right_duty.x < p.extent.depth);
        }
        left_step = advance(left_step, stride);
        right_step = advance(right_step, stride);
        workgroupBarrier();
        for (var vector = 0u; vector < VECTORS; vector++) { // Unrolled.
            left_tile[vector][left_duty.x][left_duty.y] = next_left[vector];
        }
        right_tile[right_duty.x][right_duty.y] = next_right;
        workgroupBarrier();
        for (var k = 0u; k < SIDE; k++) { // Unrolled.
            let b = right_tile[k][across];
            for (var vector = 0u; vector < VECTORS; vector++) { // Unrolled.
                let a = left_tile[vector][k][down];
                for (var i = 0u; i < COLUMNS; i++) { // Unrolled.
                    if !is_gap(b[i]) {
                        sums[i][vector] += a * b[i];
                    }
                }
            }
        }
    }
    for (var i = 0u; i < COLUMNS; i++) { // Unrolled.
        finish_column(batch, corner.x + down, corner.y + across + i * SIDE, sums[i]);
    }
}
