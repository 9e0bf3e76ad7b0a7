use std::pin::pin;

use futures_util::FutureExt as _;

use super::*;

const SEATS: Resource = Resource {
    what: "the room",
    unit: "seats",
    setting: "seats",
    value: 100,
};

fn account(budget: &Arc<Budget>, name: &str) -> Account {
    budget.account(Some(name.into()))
}

/// Reserves one at a time until a refusal.
fn flood(account: &Account) -> Vec<Reservation> {
    std::iter::from_fn(|| account.clone().try_reserve(1).ok()).collect()
}

#[test]
fn each_flood_stops_at_its_share_of_what_the_others_leave() {
    let budget = Budget::new(100, 75, SEATS);

    let floods = ["ann", "bob", "cy"].map(|name| flood(&account(&budget, name)));

    assert_eq!(floods.each_ref().map(Vec::len), [75, 18, 5]);
}

#[test]
fn the_anonymous_caller_has_no_share() {
    let budget = Budget::new(100, 75, SEATS);

    assert_eq!(flood(&budget.account(None)).len(), 100);
}

#[test]
fn the_last_one_goes_to_a_caller_who_has_none() {
    let budget = Budget::new(1, 75, SEATS);

    assert_eq!(flood(&account(&budget, "ann")).len(), 1);
}

#[test]
fn a_refusal_says_whether_the_share_or_the_whole_is_used_up() {
    let budget = Budget::new(100, 75, SEATS);
    let refusal = |amount| account(&budget, "ann").try_reserve(amount).err().unwrap();

    assert!(refusal(76).message.contains("callerShare"));
    assert!(refusal(76).is_too_large);

    let _all = budget.account(None).overdraw(100);
    assert!(!refusal(1).message.contains("callerShare"));
    assert!(!refusal(1).is_too_large);
}

#[test]
fn large_reservations_leave_room_for_small_ones() {
    let budget = Budget::with_headroom(100, 75, 10, SEATS);
    let anonymous = budget.account(None);

    let _first = anonymous.clone().try_reserve(50).unwrap();

    assert!(anonymous.clone().try_reserve(50).is_err());
    let _second = anonymous.clone().try_reserve(40).unwrap();
    assert!(anonymous.try_reserve(5).is_ok());
}

#[test]
fn the_caller_who_holds_the_least_is_served_first() {
    let budget = Budget::new(2, 100, SEATS);
    let mut held = flood(&account(&budget, "ann"));
    let mut ann = pin!(account(&budget, "ann").reserve(1));
    let mut bob = pin!(account(&budget, "bob").reserve(1));
    assert!(ann.as_mut().now_or_never().is_none());
    assert!(bob.as_mut().now_or_never().is_none());

    held.pop();

    assert!(ann.as_mut().now_or_never().is_none());
    assert!(bob.as_mut().now_or_never().is_some());
}

#[test]
fn nothing_is_left_after_any_sequence_of_grants_and_cancellations() {
    let mut random = fastrand::Rng::with_seed(17);
    let budget = Budget::new(10, 75, SEATS);
    let mut waiting = Vec::new();
    let mut held = Vec::new();

    for _ in 0..5000 {
        let name = ["ann", "bob", "cy"][random.usize(..3)];
        match random.u8(..3) {
            0 => waiting.push(account(&budget, name).reserve(random.usize(1..4)).boxed()),
            1 if !waiting.is_empty() => drop(waiting.remove(random.usize(..waiting.len()))),
            _ if !held.is_empty() => drop(held.remove(random.usize(..held.len()))),
            _ => {}
        }
        waiting.retain_mut(|waiter| waiter.now_or_never().map(|got| held.push(got)).is_none());

        let total: usize = held.iter().map(Reservation::amount).sum();
        assert_eq!(budget.used(), total);
        assert!(total <= 10);
    }

    drop((waiting, held));
    let state = budget.state.lock();
    assert!(state.used == 0 && state.held.is_empty() && state.waiting.is_empty());
}
