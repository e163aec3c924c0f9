// Sorts a tile of 8-bit digits in workgroup memory, stably. It takes one nibble at a time, since each
// lane needs a counter for every value. Every lane of the group must make each call.

const PER_LANE: u32 = 8u;
const TILE: u32 = GROUP * PER_LANE;
const NIBBLES: u32 = 16u;

// One lane's share of a tile. Outside `sort_by_nibble`, that is positions `lane`, `lane + GROUP` and so on.
alias Words = array<u32, PER_LANE>;

// A word for each position of a tile, and a gap after every 32. Without the gaps, lanes that each
// take eight neighbours would meet in four of the memory's 32 banks.
var<workgroup> cells: array<u32, TILE + TILE / 32u>;

fn cell_of(position: u32) -> u32 {
    return position + position / 32u;
}

// These two are that of position `i * GROUP + lane` and of `lane * PER_LANE + i`, in a form whose eight
// addresses a compiler keeps in one register.
fn strided(i: u32, lane: u32) -> u32 {
    return i * cell_of(GROUP) + cell_of(lane);
}

fn adjacent(i: u32, lane: u32) -> u32 {
    return cell_of(lane * PER_LANE) + i;
}

// While a nibble is sorted, the cells are eight rows of counters with a column for each lane. A
// cell counts nibble `n` in its low half, and nibble `n + 8` in its high one.
fn counter_at(nibble: u32, lane: u32) -> u32 {
    return strided(nibble % PER_LANE, lane);
}

fn half_of(nibble: u32) -> u32 {
    return nibble / PER_LANE * 16u;
}

// Puts the cells in the order of their nibble at bit `shift`.
fn sort_by_nibble(shift: u32, lane: u32) {
    var entries: Words;
    var places: Words;
    var counters: Words;
    for (var i = 0u; i < PER_LANE; i++) { // Unrolled.
        entries[i] = cells[adjacent(i, lane)];
    }
    workgroupBarrier();
    for (var row = 0u; row < PER_LANE; row++) { // Unrolled.
        cells[strided(row, lane)] = 0u;
    }
    for (var i = 0u; i < PER_LANE; i++) { // Unrolled.
        let nibble = (entries[i] >> shift) % NIBBLES;
        let counter = cells[counter_at(nibble, lane)];
        places[i] = counter >> half_of(nibble);
        cells[counter_at(nibble, lane)] = counter + (1u << half_of(nibble));
    }
    workgroupBarrier();

    // Each counter becomes the number of entries that sort before the first one that it counts.
    var sum = 0u;
    for (var i = 0u; i < PER_LANE; i++) { // Unrolled.
        counters[i] = sum;
        sum += cells[adjacent(i, lane)];
    }
    let prefix = prefix_sum(sum, lane);
    for (var i = 0u; i < PER_LANE; i++) { // Unrolled.
        // The upper nibbles come after all the lower ones.
        cells[adjacent(i, lane)] = (prefix.total << 16u) + prefix.before + counters[i];
    }
    workgroupBarrier();

    for (var i = 0u; i < PER_LANE; i++) { // Unrolled.
        let nibble = (entries[i] >> shift) % NIBBLES;
        places[i] += cells[counter_at(nibble, lane)] >> half_of(nibble);
    }
    workgroupBarrier();
    for (var i = 0u; i < PER_LANE; i++) { // Unrolled.
        cells[cell_of(places[i] & 0xffffu)] = entries[i];
    }
    workgroupBarrier();
}

fn fill_cells(words: Words, lane: u32) {
    // Other lanes may still be reading them.
    workgroupBarrier();
    for (var i = 0u; i < PER_LANE; i++) { // Unrolled.
        cells[strided(i, lane)] = words[i];
    }
    workgroupBarrier();
}

// The entry at each place of the sorted tile: a digit, plus 256 times the position that it had. The
// cells hold the same.
fn sort_tile(digits: Words, lane: u32) -> Words {
    var entries = digits;
    for (var i = 0u; i < PER_LANE; i++) { // Unrolled.
        entries[i] |= (i * GROUP + lane) << 8u;
    }
    fill_cells(entries, lane);
    for (var shift = 0u; shift < 8u; shift += 4u) {
        sort_by_nibble(shift, lane);
    }
    for (var i = 0u; i < PER_LANE; i++) { // Unrolled.
        entries[i] = cells[strided(i, lane)];
    }
    return entries;
}

// A word for each position of the tile, in the order that `sort_tile` gave the `entries`.
fn rearrange(words: Words, entries: Words, lane: u32) -> Words {
    fill_cells(words, lane);
    var moved = entries;
    for (var i = 0u; i < PER_LANE; i++) { // Unrolled.
        moved[i] = cells[cell_of(moved[i] >> 8u)];
    }
    return moved;
}
