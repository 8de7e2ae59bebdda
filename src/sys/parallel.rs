//! Runs a list of jobs on a few threads.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

/// With less time to spare, another download would only take the cores from inflating.
pub const IDLE_SHARE_FOR_MORE_DOWNLOADS: f64 = 1.0 / 3.0;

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
    map_with_reserve(items, threads, 0, job)
}

/// As [`map`], with further threads that take a job only while the cores have time to spare.
pub fn map_with_reserve<T: Sync, R: Send, E: Send>(
    items: &[T],
    threads: usize,
    reserve: usize,
    job: impl Fn(&T) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    let next = AtomicUsize::new(0);
    let work = |is_reserve: bool| {
        let (mut done, mut load) = (Vec::new(), is_reserve.then(Load::start));
        while next.load(Ordering::Relaxed) < items.len() {
            if load.as_mut().is_some_and(|load| !load.has_left_idle(IDLE_SHARE_FOR_MORE_DOWNLOADS)) {
                thread::park_timeout(Load::PERIOD);
                continue;
            }
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(index) else { break };
            let result = job(item);
            if result.is_err() {
                next.store(items.len(), Ordering::Relaxed);
            }
            done.push((index, result));
        }
        done
    };
    let mut done = thread::scope(|scope| {
        let helpers: Vec<_> = (1..items.len().min(threads + reserve))
            .map(|number| scope.spawn(move || work(number >= threads)))
            .collect();
        let mut done = work(false);
        helpers.iter().for_each(|helper| helper.thread().unpark());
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

/// How busy this process keeps the cores, period by period.
pub struct Load {
    started: Instant,
    used_before: Duration,
}

impl Load {
    pub const PERIOD: Duration = Duration::from_millis(40);

    pub fn start() -> Self {
        Self { started: Instant::now(), used_before: processor_time() }
    }

    /// Whether a period has just ended in which more than this share of their time went unused.
    pub fn has_left_idle(&mut self, share: f64) -> bool {
        let elapsed = self.started.elapsed();
        if elapsed < Self::PERIOD {
            return false;
        }
        let used_before = std::mem::replace(self, Self::start()).used_before;
        self.used_before.saturating_sub(used_before) < elapsed.mul_f64(cores() as f64 * (1.0 - share))
    }
}

fn processor_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reserve_joins_jobs_that_only_wait() {
        let (running, started) = (AtomicUsize::new(0), Instant::now());
        let job = |item: &u8| {
            running.fetch_add(1, Ordering::Relaxed);
            while running.load(Ordering::Relaxed) < 3 {
                assert!(started.elapsed() < Duration::from_secs(300), "the reserve never joined");
                thread::sleep(Load::PERIOD);
            }
            Ok::<_, ()>(item * 2)
        };
        assert_eq!(map_with_reserve(&[1, 2, 3], 1, 2, job), Ok(vec![2, 4, 6]));
    }

    #[test]
    fn a_failure_ends_the_jobs_and_the_reserve() {
        assert_eq!(map_with_reserve(&[1, 2, 3], 1, 2, |item| Err::<(), _>(*item)), Err(1));
    }
}
