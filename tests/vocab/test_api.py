from vocabkit import vocab


def test_every_public_name_can_be_imported():
    assert [getattr(vocab, name).__name__ for name in vocab.__all__] == dir(vocab)


def test_encoding_option_applies_to_convert_overlap_and_check(run_cli, tmp_path):
    (tmp_path / "sp.vocab").write_text("▁жар\t-1\n", encoding="gb18030")
    run_cli("convert", tmp_path / "sp.vocab", "-o", tmp_path / "out", "--encoding", "gb18030")
    assert vocab.load_vocabulary(tmp_path / "out").cut("жар") == ["жар"]

    (tmp_path / "list.txt").write_text("[UNK]\nжар\n", encoding="mac_cyrillic")
    assert (
        vocab.overlap([tmp_path / "list.txt", tmp_path / "out"], encoding="mac_cyrillic").shared_by_all == 1
    )
    assert not vocab.check(tmp_path / "list.txt", encoding="mac_cyrillic").unreachable


def test_encoding_applies_to_lexicon(tmp_path):
    (tmp_path / "list.txt").write_text("[UNK]\n##жар\n", encoding="utf-8")
    (tmp_path / "affixes.txt").write_text("-жар\n", encoding="mac_cyrillic")
    sources = [tmp_path / "list.txt", tmp_path / "affixes.txt"]
    assert vocab.overlap(sources, encoding="mac_cyrillic").shared_by_all == 1
