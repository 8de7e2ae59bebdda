//! Guesses where a block starts in the middle of a deflate stream (RFC 1951, 3.2.7).

use flate2::{Decompress, FlushDecompress};

/// No header of a block with its own Huffman codes is longer.
const HEADER_BYTES: usize = 320;
/// The first three bits of such a block, unless it is the last.
const DYNAMIC_AND_NOT_FINAL: u8 = 0b100;
/// A code of n bits takes `ALL_CODES >> n` of the room for codes.
const ALL_CODES: u16 = 1 << 7;

/// The room that four 3-bit code lengths take.
static ROOM_TAKEN: [u16; 1 << 12] = {
    let mut table = [0; 1 << 12];
    let mut lengths = 1;
    while lengths < table.len() {
        table[lengths] = table[lengths >> 3] + (ALL_CODES >> (lengths & 7)) % ALL_CODES;
        lengths += 1;
    }
    table
};

/// A late offset at which a valid header stands on a byte boundary. About one block in eight does.
pub fn guess_last(stream: &[u8]) -> Option<usize> {
    let mut inflater = Decompress::new(false);
    let (groups, _) = stream[..stream.len().checked_sub(HEADER_BYTES)?].as_chunks::<64>();
    groups.iter().enumerate().rev().find_map(|(number, group)| {
        // A mask, since a branch for each byte would be mispredicted often enough to cancel what cutting gains.
        let mut starts = (0..64).fold(0, |mask, bit| mask | u64::from(group[bit] & 7 == DYNAMIC_AND_NOT_FINAL) << bit);
        while starts != 0 {
            let offset = 64 * number + starts.trailing_zeros() as usize;
            let header = stream[offset..].first_chunk()?;
            if first_code_is_complete(header) && is_valid(header, &mut inflater) {
                return Some(offset);
            }
            starts &= starts - 1;
        }
        None
    })
}

/// The cheap test, which few offsets pass: the code for code lengths uses all its room.
fn first_code_is_complete(header: &[u8; HEADER_BYTES]) -> bool {
    let bits = header.first_chunk().map_or(0, |start| u128::from_le_bytes(*start));
    let count = 4 + (bits >> 13 & 15) as u32;
    let lengths = (bits >> 17) as u64 & ((1 << (3 * count)) - 1);
    (0..5).map(|four| ROOM_TAKEN[(lengths >> (12 * four)) as usize % ROOM_TAKEN.len()]).sum::<u16>() == ALL_CODES
}

/// With no room for output, an inflater stops after the header.
fn is_valid(header: &[u8; HEADER_BYTES], inflater: &mut Decompress) -> bool {
    inflater.reset(false);
    inflater.decompress(header, &mut [], FlushDecompress::None).is_ok()
}
