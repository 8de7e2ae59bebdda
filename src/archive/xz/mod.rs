//! Decodes xz, several blocks at once where the file allows it.
//!
//! liblzma's own threads hold each block whole, packed and unpacked. Passing on small chunks halves the memory.

mod split;
#[cfg(test)]
mod tests;

use std::io::{self, BufReader, Cursor, Read, Seek};
use std::iter::Flatten;
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::{mem, thread};

use liblzma::bufread::XzDecoder;
use liblzma::stream::{CONCATENATED, Stream};

use super::pump::fill;
use crate::digest::BUFFER;
use split::{Blocks, Unsplittable};

/// Enough for the 64 MiB dictionary of `xz -9`.
const MAX_DECODER_BYTES: u64 = 200 << 20;
const CHUNK: usize = 256 << 10;
/// How much of a block may wait for its turn: all of one from `xz -6 -T0`.
const CHUNKS_AHEAD: usize = (24 << 20) / CHUNK;

type Chunk = Result<Vec<u8>, Unsplittable>;
/// Used chunks. Fresh memory costs more than hashing it.
type Spare = Mutex<Vec<Vec<u8>>>;

pub fn suits_threads(file: impl Read + Seek + Clone) -> bool {
    matches!(Blocks::new(file).next(), Some(Ok(_)))
}

/// Lets `consume` read what `file` holds.
pub fn decode<T>(
    file: impl Read + Seek + Clone + Send,
    threads: usize,
    consume: impl FnOnce(&mut dyn Read) -> T,
) -> io::Result<T> {
    let decoder = Stream::new_stream_decoder(MAX_DECODER_BYTES, CONCATENATED)?;
    let mut whole = XzDecoder::new_stream(BufReader::with_capacity(BUFFER, file.clone()), decoder);
    if threads < 2 {
        return Ok(consume(&mut whole));
    }
    let (blocks, spare) = (&Mutex::new(Blocks::new(file)), &Spare::default());
    thread::scope(|scope| {
        let (announce, outputs) = mpsc::sync_channel(threads);
        for announce in vec![announce; threads] {
            thread::Builder::new().spawn_scoped(scope, move || decode_blocks(blocks, announce, spare))?;
        }
        let chunks = Some(outputs.into_iter().flatten());
        Ok(consume(&mut InOrder { chunks, chunk: Cursor::default(), spare, given: 0, whole }))
    })
}

/// Ends when the blocks do, or when nobody reads any more.
fn decode_blocks(
    blocks: &Mutex<impl Iterator<Item = Result<impl Read, Unsplittable>>>,
    announce: SyncSender<Receiver<Chunk>>,
    spare: &Spare,
) -> Option<()> {
    loop {
        let (send, output) = mpsc::sync_channel(CHUNKS_AHEAD);
        // Announcing under the lock keeps the outputs in the file's order.
        let mut blocks = blocks.lock().unwrap();
        let block = blocks.next()?;
        announce.send(output).ok()?;
        drop(blocks);
        let Ok(mut block) = block else { return send.send(Err(Unsplittable)).ok() };
        loop {
            let mut chunk = spare.lock().unwrap().pop().unwrap_or_else(|| vec![0; CHUNK]);
            chunk.resize(CHUNK, 0);
            match fill(&mut block, &mut chunk) {
                Ok(0) => break,
                Ok(length) => chunk.truncate(length),
                Err(_) => return send.send(Err(Unsplittable)).ok(),
            }
            send.send(Ok(chunk)).ok()?;
        }
    }
}

/// The threads' output while all goes well, and then that of one decoder for the whole file, which names any damage.
struct InOrder<'a, R> {
    chunks: Option<Flatten<mpsc::IntoIter<Receiver<Chunk>>>>,
    chunk: Cursor<Vec<u8>>,
    spare: &'a Spare,
    /// What `whole` must skip.
    given: u64,
    whole: R,
}

impl<R: Read> Read for InOrder<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(chunks) = &mut self.chunks else { return self.whole.read(buffer) };
        if self.chunk.position() == self.chunk.get_ref().len() as u64 {
            match chunks.next() {
                None => return Ok(0),
                Some(Ok(chunk)) => {
                    self.given += chunk.len() as u64;
                    let used = mem::replace(&mut self.chunk, Cursor::new(chunk));
                    self.spare.lock().unwrap().push(used.into_inner());
                }
                Some(Err(Unsplittable)) => {
                    self.chunks = None;
                    self.spare.lock().unwrap().clear();
                    io::copy(&mut self.whole.by_ref().take(self.given), &mut io::sink())?;
                    return self.whole.read(buffer);
                }
            }
        }
        self.chunk.read(buffer)
    }
}
