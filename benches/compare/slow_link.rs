//! A proxy on loopback that behaves like the link to a distant server.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

/// For all connections together.
const BYTES_PER_SECOND: f64 = 50e6;
/// Before each answer.
const DELAY: Duration = Duration::from_millis(50);
/// How much idle time the link may make up for. Without any, each late wake-up of a thread would lower the rate.
const BURST: Duration = Duration::from_millis(10);

/// Returns the URL at which `server` can be reached over the link, for as long as the process lives.
pub fn in_front_of(server: &str) -> String {
    let server = server.trim_start_matches("http://").to_owned();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let busy_until = Arc::new(Mutex::new(Instant::now()));
    thread::spawn(move || {
        for client in listener.incoming().map(Result::unwrap) {
            let (server, busy_until) = (TcpStream::connect(&server).unwrap(), busy_until.clone());
            let (requests, to_server) = (client.try_clone().unwrap(), server.try_clone().unwrap());
            // A request is short, so it arrives in one piece and is delayed once.
            thread::spawn(move || forward(requests, to_server, |_| DELAY));
            thread::spawn(move || forward(server, client, |bytes| reserve(&busy_until, bytes)));
        }
    });
    url
}

/// Books the link for `bytes`, and returns how long it takes until they have passed.
fn reserve(busy_until: &Mutex<Instant>, bytes: usize) -> Duration {
    let (mut busy_until, now) = (busy_until.lock().unwrap(), Instant::now());
    *busy_until = (*busy_until).max(now - BURST) + Duration::from_secs_f64(bytes as f64 / BYTES_PER_SECOND);
    busy_until.saturating_duration_since(now)
}

fn forward(mut from: TcpStream, mut to: TcpStream, delay: impl Fn(usize) -> Duration) -> io::Result<()> {
    to.set_nodelay(true)?;
    let mut buffer = vec![0; 64 << 10];
    while let Ok(count @ 1..) = from.read(&mut buffer) {
        thread::sleep(delay(count));
        if to.write_all(&buffer[..count]).is_err() {
            break;
        }
    }
    to.shutdown(Shutdown::Both)
}
