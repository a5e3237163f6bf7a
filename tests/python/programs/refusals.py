def refuses(words, function, *arguments, **keywords):
    try:
        function(*arguments, **keywords)
    except ValueError as error:
        assert words in str(error), error
    else:
        raise AssertionError(f"{function.__name__}{arguments} was accepted")
