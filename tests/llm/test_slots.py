from hypothesis import given
from hypothesis import strategies as st

from companion.llm.embedded.prompt_cache import EVERYONE, Slots
from companion.llm.messages import CacheKey, PromptMessage

SYSTEM = PromptMessage("system", "Be kind.")
ANA, BEN, CAL = CacheKey("ana", "1"), CacheKey("ben", "2"), CacheKey("cal", "3")


def said(*texts):
    return [SYSTEM, *(PromptMessage("user", text) for text in texts)]


class Clock:
    now = 0

    def __call__(self):
        self.now += 1
        return self.now


def use(slots, key, prompt):
    slot = slots.for_conversation(key, prompt)
    slot.key, slot.prompt = key, prompt
    return slot


def test_the_conversation_that_has_been_silent_longest_makes_room():
    slots = Slots(2, Clock())
    ana, ben = use(slots, ANA, said("a")), use(slots, BEN, said("b"))
    assert use(slots, ANA, said("a", "a")) is ana

    assert slots.for_conversation(CAL, said("c")) is ben
    assert ben.key == BEN, "it must be seen to be another's, so that it is emptied"


def test_typing_displaces_only_someone_who_has_gone_quiet():
    slots = Slots(1, clock := Clock())
    use(slots, ANA, said("a"))
    assert (slots.has_room_for(ANA), slots.has_room_for(BEN)) == (True, False)

    clock.now += 1000
    assert slots.has_room_for(BEN)


def test_the_draft_of_a_first_message_is_found_once_its_conversation_has_an_id():
    slots = Slots(3, Clock())
    drafted = use(slots, CacheKey("ana"), said("My"))

    assert slots.for_conversation(ANA, said("My cat")) is drafted
    assert drafted.key == ANA


def test_only_what_follows_a_draft_is_unread_unless_its_reading_was_interrupted():
    slots = Slots(1, Clock())
    drafted = use(slots, ANA, said("A long profile. My"))
    assert [each.content for each in slots.unread(ANA, said("A long profile. My cat"))] == [" cat"]

    drafted.is_half_read = True
    assert [each.content for each in slots.unread(ANA, said("A long profile. My cat"))] == ["A long profile. My cat"]


def test_a_shortened_prompt_read_aside_takes_over_only_when_it_is_asked_for():
    slots = Slots(1, Clock())
    long, aside = use(slots, ANA, said("one", "two")), slots.spare
    aside.key, aside.prompt = ANA, said("summary", "two")

    assert use(slots, ANA, said("one", "two", "three")) is long
    assert use(slots, ANA, said("summary", "two", "three")) is aside
    assert slots.spare is long


keys = st.builds(CacheKey, st.sampled_from("abc"), st.sampled_from([None, "1", "2"]))


@given(st.integers(1, 3), st.lists(st.tuples(keys | st.just(EVERYONE), st.booleans()), max_size=25))
def test_a_slot_never_passes_for_someones_own_while_it_holds_anothers_words(size, steps):
    slots, words_in = Slots(size, Clock()), {}
    for key, is_aside in steps:
        prompt = said("the same words") if key.person_id else said()
        slot = slots.spare if is_aside or key is EVERYONE else slots.for_conversation(key, prompt)
        if slot is not slots.spare and slot.key == key:
            assert words_in[slot.number] in (key.person_id, "")
        slot.key, slot.prompt, words_in[slot.number] = key, prompt, key.person_id

        for person in "abc":
            holding = {each.number for each in slots.holding(person)}
            assert {number for number, whose in words_in.items() if whose == person} <= holding
