import math

from hypothesis import given, settings
from hypothesis import strategies as st

from driftlab.runtime.retrieval.bm25 import Bm25Index, tokens


def test_tokens_are_words_numbers_and_pairs_of_han_characters():
    assert tokens("Return_item Ｏ123, for $12.50.") == ["return", "item", "o123", "for", "12.50"]
    assert tokens("去北京ok") == ["去", "北", "京", "去北", "北京", "ok"]


def test_a_rare_word_counts_most_and_a_text_with_no_shared_word_is_left_out():
    index = Bm25Index(["red boat", "red kite", "blue boat", "red car", "green tree"])
    assert index.top("red kite", 5) == [1, 3, 0]
    assert index.top("zebra", 5) == Bm25Index().top("red", 5) == []


def test_chinese_is_found_without_spaces():
    assert Bm25Index(["京都的北面有山", "北京是中国的首都", "上海很大"]).top("北京在哪里", 5) == [1, 0]


def test_the_latest_of_equal_texts_come_first():
    index = Bm25Index(["same"] * 3)
    assert index.top("same", 2) == [2, 1]
    index.add("same")
    assert index.top("same", 2) == [3, 2]


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.lists(st.sampled_from("abcde"), min_size=1, max_size=6), min_size=1, max_size=9))
def test_the_best_text_is_that_of_the_textbook_formula(texts):
    mean = sum(map(len, texts)) / len(texts)

    def part(text, word):
        having, count = sum(word in other for other in texts), text.count(word)
        rarity = math.log(1 + (len(texts) - having + 0.5) / (having + 0.5))
        return rarity * count * 2.5 / (count + 1.5 * (0.25 + 0.75 * len(text) / mean))

    scores = [part(text, "a") + part(text, "b") for text in texts]
    found = [round(scores[n], 9) for n in Bm25Index(map(" ".join, texts)).top("a b", 3)]
    assert found == sorted((round(score, 9) for score in scores if score), reverse=True)[:3]
