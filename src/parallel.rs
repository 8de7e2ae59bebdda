//! Runs a list of jobs on a few threads.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

pub fn cores() -> usize {
    // Asking reads several files of the control group.
    static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

/// Starts the jobs in order and returns their results in order. After a failure no further job starts.
pub fn map<T: Sync, R: Send, E: Send>(
    items: &[T],
    threads: usize,
    job: impl Fn(&T) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    let next = AtomicUsize::new(0);
    let work = || {
        let mut done = Vec::new();
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(index) else { return done };
            let result = job(item);
            if result.is_err() {
                next.store(items.len(), Ordering::Relaxed);
            }
            done.push((index, result));
        }
    };
    let mut done = thread::scope(|scope| {
        let helpers: Vec<_> = (1..threads.min(items.len())).map(|_| scope.spawn(work)).collect();
        let mut done = work();
        done.extend(helpers.into_iter().flat_map(join));
        done
    });
    done.sort_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, result)| result).collect()
}

pub fn join<T>(handle: thread::ScopedJoinHandle<'_, T>) -> T {
    handle.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Lets the thread that inflates go first, since one large member cannot be split and so sets the pace.
/// On Linux this changes only the calling thread.
pub fn give_way() {
    rustix::process::nice(5).ok();
}

/// How busy this process keeps the cores, from some moment on.
pub struct Load {
    started: Instant,
    used_before: Duration,
}

impl Load {
    pub fn start() -> Self {
        Self { started: Instant::now(), used_before: processor_time() }
    }

    /// Whether more than a third of their time went unused.
    pub fn left_cores_idle(&self) -> bool {
        processor_time().saturating_sub(self.used_before) < self.started.elapsed() * cores() as u32 * 2 / 3
    }
}

fn processor_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}
