//! What holding a loop promises, on virtual time.

use std::time::Duration;

use skiff_model::{Random, Timestamp};
use tokio::time::sleep;

use super::*;
use crate::{BoxError, Cause, LocalAction, Loop, Plan, Queue, Runtime};

/// Raises a level by one in each pass, until it is at its mark.
#[derive(Clone, Default)]
struct Tank {
    mark_and_level: Arc<Mutex<(usize, usize)>>,
    queue: Queue<char>,
}

#[derive(Debug)]
struct Pour;

impl Loop<Pour> for Tank {
    const NAME: &str = "tank";
    type Key = char;
    type Observed = (usize, usize);

    async fn observe(&self, _: &char) -> Result<Option<(usize, usize)>, BoxError> {
        Ok(Some(*self.mark_and_level.lock()))
    }

    fn compare(&(mark, level): &(usize, usize), _: Timestamp) -> Plan<Pour> {
        let mut plan = Plan::measuring("litres", mark, level);
        if level < mark {
            plan.local(Pour, "it is too low");
        }
        plan
    }
}

impl LocalAction<Tank> for Pour {
    async fn perform(self, tank: &Tank) -> Result<(), BoxError> {
        tank.mark_and_level.lock().1 += 1;
        tank.queue.mark('t', || Cause::other("the level rose"));
        Ok(())
    }
}

impl Tank {
    fn start() -> (Self, Arc<Dial>) {
        let nowhere =
            tower::service_fn(async |_| Err::<http::Response<kube::client::Body>, BoxError>("no server".into()));
        let clock = Clock::starting_at(Timestamp::constant(1, 0));
        let (runtime, tank) =
            (Runtime::new("test", kube::Client::new(nowhere, ""), clock, Random::seeded(1)), Self::default());
        runtime.start(tank.queue.clone(), tank.clone());
        let dial = runtime.panel().dial("tank").unwrap();
        tokio::spawn(async move { runtime.run().await });
        (tank, dial)
    }

    async fn level_after_asking_for(&self, mark: usize, millis: u64) -> usize {
        self.mark_and_level.lock().0 = mark;
        self.queue.mark('t', || Cause::other("the mark moved"));
        sleep(Duration::from_millis(millis)).await;
        self.mark_and_level.lock().1
    }
}

#[tokio::test(start_paused = true)]
async fn a_paused_loop_shows_its_plan_takes_one_step_when_told_and_the_rest_when_resumed() {
    let (tank, dial) = Tank::start();
    dial.turn(|hold| hold.mode = Mode::Paused);
    assert_eq!(tank.level_after_asking_for(3, 1000).await, 0);
    let plans = dial.state().plans;
    assert_eq!((plans.len(), plans[0].1.outcome, &*plans[0].1.steps[0].what), (1, Outcome::Held, "Pour"));

    assert_eq!(dial.step(|_| true).await.unwrap().outcome, Outcome::Done);
    assert_eq!(tank.level_after_asking_for(3, 1000).await, 1);
    dial.turn(|hold| hold.mode = Mode::Running);
    sleep(Duration::from_secs(1)).await;
    assert_eq!((tank.mark_and_level.lock().1, dial.state().waiting), (3, 0));
}

#[tokio::test(start_paused = true)]
async fn a_plan_that_is_no_longer_needed_leaves_the_line() {
    let (tank, dial) = Tank::start();
    dial.turn(|hold| hold.mode = Mode::Paused);
    tank.level_after_asking_for(3, 1).await;
    tank.level_after_asking_for(0, 1).await;
    assert!(dial.step(|_| true).await.is_none());
}

#[tokio::test(start_paused = true)]
async fn a_delayed_loop_acts_on_what_it_saw_earlier_and_catches_up_when_the_delay_ends() {
    let (tank, dial) = Tank::start();
    dial.turn(|hold| hold.delay_millis = 5000);
    assert_eq!(tank.level_after_asking_for(1, 4000).await, 0);
    assert_eq!(tank.level_after_asking_for(0, 2000).await, 1, "it overshoots the mark, which has moved");
    dial.turn(|hold| hold.delay_millis = 0);
    assert_eq!(tank.level_after_asking_for(9, 1).await, 9);
}
