//! Every write and every request of the agent waits here, so that the history decides when it happens and how it ends.

use std::cell::{RefCell, RefMut};
use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;

use crate::world::World;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Succeeds,
    Fails,
    /// It takes effect, and the agent is told that it failed.
    IsUnanswered,
}

/// What the agent's surroundings share. The world is in it only while the agent runs.
#[derive(Clone, Default)]
pub struct Gate(Rc<RefCell<World>>);

impl Gate {
    pub fn world(&self) -> RefMut<'_, World> {
        self.0.borrow_mut()
    }

    /// `None` if it failed.
    pub async fn read<T>(&self, effect: impl FnOnce(&mut World) -> T) -> Option<T> {
        let fate = poll_fn(|context| {
            context.waker().wake_by_ref();
            self.world().next_fate.take().map_or(Poll::Pending, Poll::Ready)
        });
        let (fate, mut world) = (fate.await, self.world());
        world.has_refused |= fate != Fate::Succeeds;
        (fate != Fate::Fails).then(|| effect(&mut world)).filter(|_| fate == Fate::Succeeds)
    }

    pub async fn write<T>(&self, what: impl FnOnce() -> String, effect: impl FnOnce(&mut World) -> T) -> Option<T> {
        self.read(|world| {
            world.writes += 1;
            if world.is_traced {
                println!("{}", what());
            }
            effect(world)
        })
        .await
    }
}
