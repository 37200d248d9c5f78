package supervise

import (
	"fmt"
	"testing"
)

func TestImageVariantsAreBounded(t *testing.T) {
	var variants imageVariants
	for i := range 2 * maxVariants {
		if err := variants.count(fmt.Sprint(i % maxVariants)); err != nil {
			t.Fatal(err)
		}
	}
	if variants.count("one more") == nil {
		t.Error("it was allowed")
	}
}
