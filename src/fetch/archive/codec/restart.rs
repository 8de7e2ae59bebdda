//! Enters a deflate stream (RFC 1951) at the start of a block, to read a few bytes that lie far into it.
//!
//! A block may copy from the 32 KiB before it. Zeros stand in for those, so a restart point is good only for the bytes
//! that it was found for.

use std::io::{self, BufRead, BufReader, Cursor, Read, Seek, SeekFrom};
use std::ops::Range;

use flate2::bufread::DeflateDecoder;
use zlib_rs::{Inflate, InflateFlush, Status};

use crate::base::digest::BUFFER;
use crate::catalog::{Extent, RestartPoint};

/// A shorter gap between two extents is read through, since another request would cost more.
const WORTH_RESTARTING: u64 = 256 << 10;

/// Inflates from the block that starts `bit` bits into the first byte of `stream`.
pub struct Inflater<R> {
    decoder: DeflateDecoder<io::Chain<Cursor<Vec<u8>>, R>>,
    /// How many bytes the decoder is given before the first one of `stream`.
    lead_in: u64,
}

impl<R: BufRead> Inflater<R> {
    /// The decoder cannot skip bits, and shifting the stream would break stored blocks, which align to its bytes. So a
    /// block is put in front that ends at this very bit. What it inflates to is the window of zeros.
    pub fn new(mut stream: R, bit: u64) -> io::Result<Self> {
        // In the fixed codes, first bit first.
        const HEADER_AND_ONE_ZERO: &str = "01000110000";
        const REPEAT_258_TIMES: &str = "1100010100000";
        const END_OF_BLOCK: &str = "0000000";
        let block = |repeats| [HEADER_AND_ONE_ZERO, &REPEAT_258_TIMES.repeat(repeats), END_OF_BLOCK].concat();
        let (repeats, block) = (128..)
            .map(|repeats| (repeats as u64, block(repeats)))
            .find(|(_, block)| block.len() as u64 % 8 == bit % 8)
            .expect("a repeat has an odd number of bits");
        let mut bytes = vec![0; block.len() / 8 + 1];
        let lead_in = bytes.len() - 1;
        stream.read_exact(&mut bytes[lead_in..])?;
        bytes[lead_in] &= u8::MAX << (bit % 8);
        for (index, digit) in block.bytes().enumerate() {
            bytes[index / 8] |= (digit - b'0') << (index % 8);
        }
        let mut decoder = DeflateDecoder::new(Cursor::new(bytes).chain(stream));
        skip(&mut decoder, 1 + 258 * repeats)?;
        Ok(Self { decoder, lead_in: lead_in as u64 })
    }

    /// How many bytes of the stream are enough for what has been read.
    fn consumed(&self) -> u64 {
        self.decoder.total_in().saturating_sub(self.lead_in).max(1)
    }
}

impl<R: BufRead> Read for Inflater<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.decoder.read(buffer)
    }
}

/// Reads `extent` from `content`, which stands at `position`.
pub fn read_extent(content: &mut impl Read, position: &mut u64, extent: Extent) -> io::Result<Vec<u8>> {
    skip(content, extent.offset.checked_sub(*position).ok_or(io::ErrorKind::InvalidInput)?)?;
    *position = extent.end();
    let mut bytes = vec![0; extent.size as usize];
    content.read_exact(&mut bytes).map(|()| bytes)
}

fn skip(content: &mut impl Read, count: u64) -> io::Result<()> {
    io::copy(&mut content.take(count), &mut io::sink()).map(drop)
}

/// The points from which `extents` of the content come out right, in order. `stream` is where the deflate stream lies
/// in `file`. The extents must be sorted, and must not overlap.
pub fn find(mut file: impl Read + Seek, stream: Range<u64>, extents: &[Extent]) -> io::Result<Vec<RestartPoint>> {
    file.seek(SeekFrom::Start(stream.start))?;
    let Scan { boundaries, contents } = scan(file.by_ref().take(stream.end - stream.start), extents)?;
    let mut try_point = |bit: u64, offset: u64, wanted: Range<usize>| {
        file.seek(SeekFrom::Start(bit / 8))?;
        let rest = BufReader::new(file.by_ref().take(stream.end.saturating_sub(bit / 8)));
        let (mut inflater, mut position) = (Inflater::new(rest, bit)?, offset);
        for index in wanted {
            if read_extent(&mut inflater, &mut position, extents[index])? != contents[index] {
                return Err(io::Error::other("its deflate stream gives other bytes when it is read again"));
            }
        }
        Ok(RestartPoint { bit, length: inflater.consumed(), offset })
    };
    let (mut points, mut served_from) = (Vec::new(), extents.len());
    for first in (1..extents.len()).rev() {
        let gap = extents[first - 1].end()..=extents[first].offset;
        if gap.end() - gap.start() < WORTH_RESTARTING {
            continue;
        }
        // The nearest boundary usually serves. Going back in growing steps keeps the search linear if none does.
        let nearest_first = boundaries.iter().rev().filter(|boundary| gap.contains(&boundary.offset));
        let tried = nearest_first.enumerate().filter(|(steps, _)| *steps == 0 || steps.is_power_of_two());
        let found = tried.map(|(_, boundary)| boundary).find_map(|boundary| {
            let mut bits = boundary.possible_bits().map(|bit| 8 * stream.start + bit);
            bits.find_map(|bit| try_point(bit, boundary.offset, first..served_from).ok())
        });
        if let Some(point) = found {
            points.push(point);
            served_from = first;
        }
    }
    points.push(try_point(8 * stream.start, 0, 0..served_from)?);
    points.reverse();
    Ok(points)
}

/// Where one block ends and the next starts.
struct Boundary {
    /// How many bytes of the stream hold the blocks before it.
    consumed: u64,
    /// In the content.
    offset: u64,
}

impl Boundary {
    /// zlib-rs does not tell how much of the last byte it has used.
    fn possible_bits(&self) -> impl Iterator<Item = u64> + use<> {
        (8 * self.consumed).saturating_sub(7)..=8 * self.consumed
    }
}

struct Scan {
    boundaries: Vec<Boundary>,
    /// The bytes of each extent.
    contents: Vec<Vec<u8>>,
}

/// Inflates as far as the last extent.
fn scan(mut stream: impl Read, extents: &[Extent]) -> io::Result<Scan> {
    let mut scan = Scan { boundaries: Vec::new(), contents: vec![Vec::new(); extents.len()] };
    let (mut inflater, mut input, mut output) = (Inflate::new(false, 15), Vec::new(), vec![0; BUFFER]);
    let (mut used, end) = (0, extents.last().map_or(0, Extent::end));
    while inflater.total_out() < end {
        if used == input.len() {
            // Whole buffers, so that the result does not depend on how the bytes arrive.
            input.clear();
            stream.by_ref().take(BUFFER as u64).read_to_end(&mut input)?;
            used = 0;
        }
        let (consumed_before, start) = (inflater.total_in(), inflater.total_out());
        let status = inflater.decompress(&input[used..], &mut output, InflateFlush::Block);
        let status = status.map_err(|error| io::Error::other(error.as_str()))?;
        let (consumed, offset) = (inflater.total_in(), inflater.total_out());
        used += (consumed - consumed_before) as usize;
        for (extent, content) in extents.iter().zip(&mut scan.contents) {
            let [from, to] = [extent.offset, extent.end()].map(|edge| (edge.clamp(start, offset) - start) as usize);
            content.extend_from_slice(&output[from..to]);
        }
        if offset < end && (status == Status::StreamEnd || (input.is_empty() && status == Status::BufError)) {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        // With both input and room left, only the end of a block stops it.
        if used < input.len() && offset - start < BUFFER as u64 {
            scan.boundaries.push(Boundary { consumed, offset });
        }
    }
    Ok(scan)
}

/// Whatever zlib inflates gives the same bytes from its restart points, and no point at all causes a panic.
#[cfg(fuzzing)]
pub fn fuzz(deflated: &[u8]) {
    for bit in 0..8 {
        Inflater::new(deflated, bit).and_then(|mut inflater| skip(&mut inflater, 1 << 16)).ok();
    }
    let mut content = Vec::new();
    if DeflateDecoder::new(deflated).read_to_end(&mut content).is_ok() {
        let (length, size) = (content.len() as u64, (content.len() as u64 / 2).min(100));
        assert_serves(deflated, &content, &[Extent { offset: 0, size }, Extent { offset: length - size, size }]);
    }
}

/// Reads each extent from no more than the bytes of its restart point. Returns the points.
#[cfg(any(test, fuzzing))]
fn assert_serves(deflated: &[u8], content: &[u8], extents: &[Extent]) -> Vec<RestartPoint> {
    let points = find(Cursor::new(deflated), 0..deflated.len() as u64, extents).unwrap();
    for extent in extents.iter().filter(|extent| extent.size > 0) {
        let point = points.iter().rfind(|point| point.offset <= extent.offset).unwrap();
        let bytes = &deflated[point.bytes().start as usize..point.bytes().end as usize];
        let read = read_extent(&mut Inflater::new(bytes, point.bit).unwrap(), &mut { point.offset }, *extent).unwrap();
        assert!(read == content[extent.offset as usize..extent.end() as usize], "{extent:?} from {point:?}");
    }
    points
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use flate2::Compression;
    use flate2::read::DeflateEncoder;
    use proptest::prelude::*;

    use super::*;

    /// Uses the system's zlib, which can tell the bit of a boundary and can start there. For the seed that it is given,
    /// it writes a stream of stored, fixed and dynamic blocks. For each boundary it writes what a window of zeros gives.
    const ORACLE: &str = r#"
import ctypes as c, json, random, sys, zlib
class Stream(c.Structure):
    _fields_ = [("next_in", c.c_char_p), ("avail_in", c.c_uint), ("total_in", c.c_ulong), ("next_out", c.c_void_p),
        ("avail_out", c.c_uint), ("total_out", c.c_ulong), ("private", c.c_void_p * 5), ("data_type", c.c_int), ("rest", c.c_ulong * 2)]
z = c.CDLL("libz.so.1")
def inflate(data, bit, flush):
    stream, out, rest = Stream(), c.create_string_buffer(1 << 17), data[(bit + 7) // 8:]
    assert z.inflateInit2_(c.byref(stream), -15, b"1", c.sizeof(stream)) == 0
    z.inflateSetDictionary(c.byref(stream), bytes(1 << 15), 1 << 15)
    z.inflatePrime(c.byref(stream), -bit % 8, data[bit // 8] >> bit % 8)
    stream.next_in, stream.avail_in, stream.next_out, stream.avail_out = rest, len(rest), c.addressof(out), len(out)
    boundaries = []
    while (status := z.inflate(c.byref(stream), flush)) == 0:
        if stream.data_type & 0xC0 == 0x80:
            boundaries.append((8 * stream.total_in - (stream.data_type & 7), stream.total_out))
    assert status == 1
    z.inflateEnd(c.byref(stream))
    return out.raw[:stream.total_out], boundaries
def case(r):
    words = [r.randbytes(r.randint(1, 9)) for _ in range(r.randint(2, 200))]
    packer = zlib.compressobj(r.choice([0, 1, 6, 9]), wbits=-15, memLevel=r.randint(1, 4), strategy=r.choice([0, 0, zlib.Z_FIXED, zlib.Z_RLE]))
    data = b""
    for _ in range(r.randint(1, 6)):
        size = r.randint(1, 8000)
        data += packer.compress(r.choice([r.randbytes(size), bytes(size), b"".join(r.choices(words, k=size))[:size]]))
        data += packer.flush(r.choice([zlib.Z_NO_FLUSH, zlib.Z_BLOCK, zlib.Z_PARTIAL_FLUSH, zlib.Z_SYNC_FLUSH]))
    data += packer.flush()
    boundaries = [(0, 0)] + inflate(data, 0, zlib.Z_BLOCK)[1]
    entered = ((bit, offset, inflate(data, bit, 0)[0]) for bit, offset in boundaries)
    return data.hex(), [(bit, offset, len(rest), zlib.crc32(rest)) for bit, offset, rest in entered]
json.dump([case(random.Random(seed)) for seed in range(100)], sys.stdout)
"#;

    #[test]
    fn random_streams_give_from_every_boundary_what_zlib_gives() {
        /// A boundary's bit and offset, and the length and CRC-32 of what follows it.
        type Entered = (u64, u64, u64, u32);
        let oracle = Command::new("python3").args(["-c", ORACLE]).output().unwrap();
        assert!(oracle.status.success(), "{}", String::from_utf8_lossy(&oracle.stderr));
        let mut seen = std::collections::BTreeSet::new();
        for (hex, boundaries) in serde_json::from_slice::<Vec<(String, Vec<Entered>)>>(&oracle.stdout).unwrap() {
            let (deflated, size) = (const_hex::decode(hex).unwrap(), boundaries[0].2);
            let found = scan(&deflated[..], &[Extent { offset: 0, size }]).unwrap().boundaries;
            for (bit, offset, length, crc) in boundaries {
                let rest = &deflated[bit as usize / 8..];
                let mut content = flate2::CrcReader::new(Inflater::new(rest, bit).unwrap());
                assert_eq!((io::copy(&mut content, &mut io::sink()).unwrap(), content.crc().sum()), (length, crc));
                let is_it = |one: &Boundary| one.offset == offset && one.possible_bits().any(|other| other == bit);
                assert!(bit == 0 || offset == size || found.iter().any(is_it), "no boundary at bit {bit}");
                let block_type = u16::from_le_bytes([rest[0], rest[1]]) >> (bit % 8 + 1) & 3;
                seen.insert((block_type, bit % 8));
            }
        }
        assert_eq!(seen.len(), 3 * 8, "each type of block starts at each bit");
    }

    fn deflate(content: &[u8], level: u32) -> Vec<u8> {
        let mut deflated = Vec::new();
        DeflateEncoder::new(content, Compression::new(level)).read_to_end(&mut deflated).unwrap();
        deflated
    }

    fn noise(length: usize, seed: u64) -> Vec<u8> {
        let mut bytes = vec![0; length];
        fastrand::Rng::with_seed(seed).fill(&mut bytes);
        bytes
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 24, ..crate::seeded() })]

        /// A stretch that repeats makes each block depend on those before it.
        #[test]
        fn the_points_that_are_found_give_the_extents(
            stretches in prop::collection::vec((1..40_000_usize, 1..600_000_usize, 1..2000_u64), 1..4),
            level in 0..7_u32,
            seed: u64,
        ) {
            let (mut content, mut extents) = (noise(64, seed), vec![Extent { offset: 0, size: 64 }]);
            for (period, gap, size) in stretches {
                extents.push(Extent { offset: (content.len() + gap) as u64, size });
                let pattern = noise(if period % 2 == 0 { period } else { gap }, seed ^ size);
                let length = gap + size as usize;
                content.extend(&pattern.repeat(length / pattern.len() + 1)[..length]);
            }
            assert_serves(&deflate(&content, level), &content, &extents);
        }
    }

    #[test]
    fn a_late_extent_costs_about_a_block_and_a_short_stream_fails() {
        let content = noise(2 << 20, 1);
        let (deflated, late) = (deflate(&content, 6), Extent { offset: 2_000_000, size: 1000 });
        let points = assert_serves(&deflated, &content, &[Extent { offset: 0, size: 64 }, late]);
        assert!(points.len() == 2 && points[0].length < 100 && points[1].length < 70_000, "{points:?}");
        assert!(find(Cursor::new(&deflated), 0..1_000_000, &[late]).is_err());
    }
}
