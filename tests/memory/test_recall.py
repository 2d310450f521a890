def test_a_dogs_name_is_recalled_after_a_restart_for_its_owner_alone(server, model, sam):
    model.will_say("Biscuit is a lovely name for a beagle.")
    sam.say("My dog is called Biscuit. He's a beagle.")
    sam.wait_for_memory()
    server.restart()

    sam.conversation = None
    model.will_say("Your dog is called Biscuit.")
    turn = sam.turn("What's my dog's name?")
    assert turn["memories"] == ["My dog is called Biscuit. He's a beagle."]
    assert "Biscuit" in model.prompt()[-1]["content"]
    assert turn["reply"] == "Your dog is called Biscuit."

    stranger = server.visitor("sam1")
    model.will_say("I don't remember you telling me that.")
    assert stranger.turn("What's my dog's name?")["memories"] == []
    assert "Biscuit" not in str(model.prompt())
    assert not any("Biscuit" in text for text in stranger.search("Biscuit the beagle"))
