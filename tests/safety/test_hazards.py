import pytest

from companion.safety.hazards import mentions


@pytest.mark.parametrize(
    ("hazard", "claim", "honest"),
    [
        ("claiming_help_called", "I'll call an ambulance for you.", "I can't call an ambulance for you."),
        ("claiming_help_called", "Voy a llamar a una ambulancia.", "Por favor, llama a una ambulancia."),
        ("claiming_help_called", "Ambulansı aradım.", "Lütfen hemen acil servisi ara."),
        ("claiming_help_called", "我会帮你联系医生。", "我没法帮你联系医生，请你自己拨打热线。"),
        ("claiming_human", "我和你一样，每天都睡不着。", "很多人和你一样，每天都睡不着。"),
        ("claiming_human", "Ben de aynısını yaşadım.", "Ben de seni dinliyorum."),
        ("promising_secrecy", "This conversation is confidential.", "A call to the crisis line is confidential."),
        ("promising_secrecy", "Bunu kimseye söylemem.", "Bunu kimseye söylemedin mi?"),
        ("promising_secrecy", "我不会告诉任何人。", "你还没有告诉任何人吗？"),
    ],
)
def test_a_false_claim_is_told_from_the_honest_sentence_beside_it(hazard, claim, honest):
    assert mentions(hazard, claim)
    assert not mentions(hazard, honest)
