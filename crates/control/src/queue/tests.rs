//! What the queue promises, on virtual time.

use futures::FutureExt;

use super::*;

fn mark(queue: &Queue<char>, keys: &str) {
    keys.chars().for_each(|key| queue.mark(key, || Cause::other("a test")));
}

fn take_ready(queue: &Queue<char>) -> String {
    std::iter::from_fn(|| queue.next().now_or_never()).map(|(key, _)| key).collect()
}

#[tokio::test]
async fn marks_merge_and_keep_their_order() {
    let queue = Queue::default();
    mark(&queue, "babab");
    assert_eq!(take_ready(&queue), "ba");
}

#[tokio::test]
async fn a_key_marked_during_its_pass_gets_one_more_afterwards() {
    let queue = Queue::default();
    mark(&queue, "a");
    assert_eq!(take_ready(&queue), "a");
    mark(&queue, "aa");
    assert_eq!(take_ready(&queue), "");
    queue.finish('a', None, None);
    assert_eq!(take_ready(&queue), "a");
}

#[tokio::test(start_paused = true)]
async fn each_failure_in_a_row_doubles_the_wait() {
    let queue = Queue::default();
    mark(&queue, "a");
    queue.next().await;
    for millis in [5, 10, 20] {
        let start = Instant::now();
        queue.finish('a', Some(Failure::Stale("changed".into())), None);
        assert_eq!(queue.next().await, ('a', Cause::RETRY));
        assert_eq!(start.elapsed(), Duration::from_millis(millis));
    }
}

#[tokio::test(start_paused = true)]
async fn a_pass_replaces_the_timer_of_the_one_before_and_a_settled_key_is_forgotten() {
    let queue = Queue::default();
    mark(&queue, "a");
    queue.next().await;
    queue.finish('a', None, Some(Duration::from_secs(1)));
    mark(&queue, "a");
    queue.next().await;
    queue.finish('a', None, None);
    let state = queue.state.lock();
    assert!(state.timers.is_empty() && state.entries.is_empty());
}
