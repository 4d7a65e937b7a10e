// Run with: skiff run --nodes 0 -- go test ./...
package cluster

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// The same switch as envtest's, which keeps these tests away from the cluster that you work with.
func TestMain(m *testing.M) {
	if os.Getenv("USE_EXISTING_CLUSTER") != "true" {
		fmt.Fprintln(os.Stderr, "run these tests with: skiff run --nodes 0 -- go test ./...")
		os.Exit(1)
	}
	os.Exit(m.Run())
}

// kubectl finds the cluster through KUBECONFIG, as envtest and client-go do.
func kubectl(t *testing.T, words ...string) string {
	t.Helper()
	output, err := exec.Command("kubectl", words...).CombinedOutput()
	if err != nil {
		t.Fatalf("kubectl %s: %v\n%s", strings.Join(words, " "), err, output)
	}
	return string(output)
}

func TestWhatAnOwnerOwnsGoesWithIt(t *testing.T) {
	uid := kubectl(t, "create", "configmap", "owner", "-o", "jsonpath={.metadata.uid}")
	owner := fmt.Sprintf(`{"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": %q}`, uid)
	kubectl(t, "create", "configmap", "dependent")
	kubectl(t, "patch", "configmap", "dependent", "-p", `{"metadata": {"ownerReferences": [`+owner+`]}}`)

	kubectl(t, "delete", "configmap", "owner")
	kubectl(t, "wait", "configmap/dependent", "--for=delete", "--timeout=60s")
}

func TestANamespaceGoesAway(t *testing.T) {
	kubectl(t, "create", "namespace", "scratch")
	kubectl(t, "create", "configmap", "note", "--namespace=scratch")
	kubectl(t, "delete", "namespace", "scratch", "--timeout=60s")
}
