swav_test(model LINK swav::model)
