// One stable pass of a radix sort on eight bits, over each row of a matrix. A row is cut into blocks,
// a block into tiles, and a group takes a block:
//
// 1. `count` gives the block's number of each digit.
// 2. `accumulate` replaces each by the number in the row's earlier blocks, and adds the row's totals.
// 3. `scatter` moves the elements to the places that follow from those.
//
// Before the first pass, `survey` may find how far the keys lie apart. The digits are then those of
// a key's distance from a bound below them all, and passes over its high zeros return at once.

struct Parameters {
    encoding: Encoding,
    rows: u32,
    len: u32,
    // Elements in a block, and blocks in a row.
    block: u32,
    blocks: u32,
    // The lanes of `accumulate` that share a digit.
    team: u32,
    shift: u32,
    has_spread: u32,
    wants_order: u32,
}

struct Spread {
    // The key of the first element.
    centre: Key,
    // No key is further than this from it.
    reach: Key,
}

// The column that each element came from. In the first pass, that is its own.
@group(0) @binding(2) var<storage> order: array<u32>;
// What `count` and `accumulate` leave in `results`: [row][each block, then the totals][digit].
@group(0) @binding(3) var<storage> counts: array<u32>;
@group(0) @binding(4) var<storage> spread: Spread;
@group(0) @binding(6) var<storage, read_write> moved_order: array<u32>;
// The words of a `Spread`, which start as zeros.
@group(0) @binding(7) var<storage, read_write> found_spread: array<atomic<u32>, 4>;

// As many as a group has lanes.
const DIGITS: u32 = 256u;

var<workgroup> tallies: array<atomic<u32>, DIGITS>;
// For each digit: the next free place in the result, and what turns a place in the sorted tile into one there.
var<workgroup> next_places: array<u32, DIGITS>;
var<workgroup> moves: array<u32, DIGITS>;

fn difference(a: Key, b: Key) -> Key {
    return a - b - Key(0u, u32(a.x < b.x));
}

// Whether the pass can change the order. Passes alternate between two buffers, so they are left out
// in pairs, and never the first pair.
fn is_needed() -> bool {
    let pair = p.shift & ~15u;
    if p.has_spread == 0u || pair == 0u {
        return true;
    }
    // No key is further than twice the reach from the bound.
    let bit = 1u << ((pair - 1u) % 32u);
    return !is_below(spread.reach, select(Key(bit, 0u), Key(0u, bit), pair > 32u));
}

// A key that none is below.
fn lower_bound() -> Key {
    if p.has_spread == 0u || is_below(spread.centre, spread.reach) {
        return Key();
    }
    return difference(spread.centre, spread.reach);
}

fn digit_of(element: Element, bound: Key) -> u32 {
    let key = difference(key_of(element), bound);
    return (select(key.x, key.y, WORDS == 2u && p.shift >= 32u) >> (p.shift % 32u)) % DIGITS;
}

fn counts_of(row: u32, block: u32) -> u32 {
    return (row * (p.blocks + 1u) + block) * DIGITS;
}

struct Block {
    row: u32,
    number: u32,
    // Its first column, and the one after its last.
    start: u32,
    end: u32,
}

fn block_of(thread: Thread) -> Block {
    let number = group_index(thread) % p.blocks;
    return Block(group_index(thread) / p.blocks, number, number * p.block, min((number + 1u) * p.block, p.len));
}

// Elements `lane`, `lane + GROUP` and so on of the tile at column `start`. The block's last element
// stands in for those past it.
fn load_tile(block: Block, start: u32, lane: u32) -> array<Element, PER_LANE> {
    var tile: array<Element, PER_LANE>;
    for (var i = 0u; i < PER_LANE; i++) { // Unrolled.
        tile[i] = element_at(block.row * p.len + min(start + i * GROUP + lane, block.end - 1u));
    }
    return tile;
}

@compute @workgroup_size(GROUP)
fn survey(thread: Thread) {
    let block = block_of(thread);
    let lane = thread.lane;
    if block.row >= p.rows {
        return;
    }
    atomicStore(&tallies[lane], 0u);
    workgroupBarrier();
    let centre = key_of(element_at(0u));
    var reach = Key();
    for (var start = block.start; start < block.end; start += TILE) {
        let tile = load_tile(block, start, lane);
        for (var i = 0u; i < PER_LANE; i++) { // Unrolled.
            let key = key_of(tile[i]);
            reach |= select(difference(key, centre), difference(centre, key), is_below(key, centre));
        }
    }
    atomicOr(&tallies[0], reach.x);
    atomicOr(&tallies[1], reach.y);
    workgroupBarrier();
    if lane < 2u {
        atomicStore(&found_spread[lane], centre[lane]);
        atomicOr(&found_spread[2u + lane], atomicLoad(&tallies[lane]));
    }
}

@compute @workgroup_size(GROUP)
fn count(thread: Thread) {
    let block = block_of(thread);
    let lane = thread.lane;
    if block.row >= p.rows || !is_needed() {
        return;
    }
    atomicStore(&tallies[lane], 0u);
    workgroupBarrier();
    let bound = lower_bound();
    for (var start = block.start; start < block.end; start += TILE) {
        let tile = load_tile(block, start, lane);
        for (var i = 0u; i < PER_LANE; i++) { // Unrolled.
            atomicAdd(&tallies[digit_of(tile[i], bound)], u32(start + i * GROUP + lane < block.end));
        }
    }
    workgroupBarrier();
    results[counts_of(block.row, block.number) + lane] = atomicLoad(&tallies[lane]);
}

// Each member of a digit's team takes a stretch of the blocks. So a row has as many groups as a team has members.
@compute @workgroup_size(GROUP)
fn accumulate(thread: Thread) {
    let row = group_index(thread) / p.team;
    if row >= p.rows || !is_needed() {
        return;
    }
    let teams = GROUP / p.team;
    let member = thread.lane / teams;
    let digit = group_index(thread) % p.team * teams + thread.lane % teams;
    let stretch = (p.blocks + p.team - 1u) / p.team;
    let end = min((member + 1u) * stretch, p.blocks);
    var sum = 0u;
    for (var block = member * stretch; block < end; block++) {
        sum += results[counts_of(row, block) + digit];
    }
    moves[thread.lane] = sum;
    workgroupBarrier();
    var before = 0u;
    for (var lane = thread.lane % teams; lane < thread.lane; lane += teams) {
        before += moves[lane];
    }
    for (var block = member * stretch; block < end; block++) {
        let own = results[counts_of(row, block) + digit];
        results[counts_of(row, block) + digit] = before;
        before += own;
    }
    if member + 1u == p.team {
        results[counts_of(row, p.blocks) + digit] = before;
    }
}

// It sorts each tile in workgroup memory first, so that neighbouring lanes write neighbouring words.
@compute @workgroup_size(GROUP)
fn scatter(thread: Thread) {
    let block = block_of(thread);
    let lane = thread.lane;
    if block.row >= p.rows || !is_needed() {
        return;
    }
    let smaller = prefix_sum(counts[counts_of(block.row, p.blocks) + lane], lane).before;
    next_places[lane] = block.row * p.len + smaller + counts[counts_of(block.row, block.number) + lane];
    let bound = lower_bound();
    for (var start = block.start; start < block.end; start += TILE) {
        let len = min(TILE, block.end - start);
        let tile = load_tile(block, start, lane);
        var digits: Words;
        var lows: Words;
        var lasts: Words;
        for (var i = 0u; i < PER_LANE; i++) { // Unrolled.
            // What lies past the end sorts last, and is not written.
            digits[i] = select(DIGITS - 1u, digit_of(tile[i], bound), i * GROUP + lane < len);
            lows[i] = tile[i].x;
            lasts[i] = tile[i].y;
        }
        let entries = sort_tile(digits, lane);
        let places = take_places(entries, lane);

        lasts = rearrange(lasts, entries, lane);
        if WORDS == 2u {
            lows = rearrange(lows, entries, lane);
        }
        for (var i = 0u; i < PER_LANE; i++) { // Unrolled.
            if i * GROUP + lane < len {
                put_element(places[i], Element(lows[i], lasts[i]));
            }
        }
        if p.wants_order != 0u {
            let columns = rearrange(load_order(block, start, lane), entries, lane);
            for (var i = 0u; i < PER_LANE; i++) { // Unrolled.
                if i * GROUP + lane < len {
                    moved_order[places[i]] = columns[i];
                }
            }
        }
    }
}

// As `load_tile`, for the columns that the elements came from.
fn load_order(block: Block, start: u32, lane: u32) -> Words {
    var columns: Words;
    for (var i = 0u; i < PER_LANE; i++) { // Unrolled.
        columns[i] = min(start + i * GROUP + lane, block.end - 1u);
    }
    if p.shift != 0u {
        for (var i = 0u; i < PER_LANE; i++) { // Unrolled.
            columns[i] = order[block.row * p.len + columns[i]];
        }
    }
    return columns;
}

// Where in the result the entries go that `sort_tile` has just given.
fn take_places(entries: Words, lane: u32) -> Words {
    for (var i = 0u; i < PER_LANE; i++) { // Unrolled.
        let place = i * GROUP + lane;
        let digit = entries[i] % DIGITS;
        if place == 0u || cells[cell_of(place - 1u)] % DIGITS != digit {
            moves[digit] = next_places[digit] - place;
        }
    }
    workgroupBarrier();
    var places: Words;
    for (var i = 0u; i < PER_LANE; i++) { // Unrolled.
        let place = i * GROUP + lane;
        let digit = entries[i] % DIGITS;
        places[i] = moves[digit] + place;
        if place + 1u == TILE || cells[cell_of(place + 1u)] % DIGITS != digit {
            next_places[digit] = places[i] + 1u;
        }
    }
    return places;
}
