//! Threads. Every thread here is optional: where one cannot start, the work runs on fewer.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::{self, Scope, ScopedJoinHandle};

use rustix::process::{Resource, getrlimit};

/// The address space that a thread may take: its stack, and the arena that glibc's allocator reserves for it.
const ADDRESS_SPACE_PER_THREAD: u64 = 70 << 20;
/// The address space that is kept for the program itself, its buffers and an xz decoder.
const ADDRESS_SPACE_KEPT: u64 = 450 << 20;

static RUNNING: AtomicUsize = AtomicUsize::new(0);

pub fn cores() -> usize {
    // Remembered, because finding it out reads several files of the control group.
    static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

/// Under `ulimit -v`, threads that start well can leave too little room for a later allocation, which would abort.
/// Under `ulimit -u`, half of the limit is left for pip and the user's other processes.
fn max_threads() -> usize {
    let by_memory = getrlimit(Resource::As)
        .current
        .map(|bytes| bytes.saturating_sub(ADDRESS_SPACE_KEPT) / ADDRESS_SPACE_PER_THREAD);
    let by_count = getrlimit(Resource::Nproc).current.map(|count| count.saturating_sub(1) / 2);
    by_memory.into_iter().chain(by_count).min().map_or(usize::MAX, |count| count as usize)
}

/// Starts a thread, or returns `None` if the system's limits allow no more.
pub fn try_spawn<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    work: impl FnOnce() -> T + Send + 'scope,
) -> Option<ScopedJoinHandle<'scope, T>> {
    struct Counted;
    impl Drop for Counted {
        fn drop(&mut self) {
            RUNNING.fetch_sub(1, Relaxed);
        }
    }
    let (others, counted) = (RUNNING.fetch_add(1, Relaxed), Counted);
    if others >= max_threads() {
        return None;
    }
    let counted_work = move || {
        let _counted = counted;
        work()
    };
    thread::Builder::new().spawn_scoped(scope, counted_work).ok()
}

pub fn join<T>(handle: ScopedJoinHandle<'_, T>) -> T {
    handle.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Runs two jobs at once, or else `second` after `first`.
pub fn both<A, B: Send>(first: impl FnOnce() -> A, second: impl Fn() -> B + Sync) -> (A, B) {
    thread::scope(|scope| {
        let thread = try_spawn(scope, &second);
        (first(), thread.map_or_else(&second, join))
    })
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
            let index = next.fetch_add(1, Relaxed);
            let Some(item) = items.get(index) else { return done };
            let result = job(item);
            if result.is_err() {
                next.store(items.len(), Relaxed);
            }
            done.push((index, result));
        }
    };
    let mut done = thread::scope(|scope| {
        let others: Vec<_> = (1..items.len().min(threads)).map_while(|_| try_spawn(scope, work)).collect();
        let mut done = work();
        done.extend(others.into_iter().flat_map(join));
        done
    });
    done.sort_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, result)| result).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn jobs_run_at_once_and_keep_their_order() {
        let all_running = Barrier::new(3);
        let job = |item: &u8| {
            all_running.wait();
            Ok::<_, ()>(item * 2)
        };
        assert_eq!(map(&[1, 2, 3], 3, job), Ok(vec![2, 4, 6]));
    }

    #[test]
    fn no_job_starts_after_a_failure() {
        let items: Vec<usize> = (0..100).collect();
        for threads in [1, 3] {
            let started = AtomicUsize::new(0);
            let job = |item: &usize| {
                started.fetch_add(1, Relaxed);
                if *item < 5 { Ok(()) } else { Err(*item) }
            };
            assert_eq!(map(&items, threads, job), Err(5));
            // Each thread may have begun one failing job before it could see another's failure.
            assert!(started.into_inner() <= 5 + threads);
        }
    }
}
